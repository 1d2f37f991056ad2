/* The slow work on a zone, done off the event loop. */
#pragma once

#include "daemon/zone.h"

/* `work` runs on a thread, and reads only what the loop leaves alone while the zone is `working`. */
struct job {
    struct zone *zone;
    struct container *container; /* or NULL */
    struct volume *volume;       /* or NULL */
    void (*done)(struct job *job, const struct err *failure);

    /* Results. */
    struct xen_built_domain built;
    struct extent extents[DISK_COUNT];
    uint64_t memory, suspended_at;
    pid_t pid;
    int socket;
    dev_t device;
    Hedge__V1__BlockDevices *block_devices; /* `done` takes it over */
};

typedef int job_work(const struct zone *zone, struct job *job, struct err *e);

void job_start(struct zone *zone, struct container *container, job_work *work,
               void (*done)(struct job *job, const struct err *failure));
void job_start_for_volume(struct zone *zone, struct volume *volume, job_work *work,
                          void (*done)(struct job *job, const struct err *failure));

job_work job_build_domain;
job_work job_create_disks;
job_work job_place_container;
job_work job_place_image_volume;
job_work job_clear_container;

/* Frees all that the zone holds but its logs and network. It can be repeated, and goes on past a failed step.
 */
job_work job_tear_down;
job_work job_release_network;
job_work job_delete_files;

/* The file that takes the writes of the container in this slot. */
never_null char *zone_scratch_path(const struct zone *zone, uint32_t slot);

/* The file that holds a sleeping zone's memory. */
never_null char *zone_memory_path(const struct zone *zone);

/* A file that exists while the zone is profiled, and so may be paused for a sample. */
never_null char *zone_sampling_mark(const struct zone *zone);

/* Opens the zone's log directory, making it first if it is new. */
int zone_open_directory(struct zone *zone, struct err *e);

/* What every zone's has. */
extern const char kernel_command_line[];
