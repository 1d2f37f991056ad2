/* What surrounds a warden in its tests: a log directory, a socket, and a zone on plain memory. */
#pragma once

#include <sys/resource.h>

#include "daemon/warden/warden.h"
#include "tests/unit/idm-testing.h"

#include <xen/io/console.h>

#define RIG_LOG_SIZE MIB

#define MESSAGE(type, descriptor, ...) (&(type){PROTOBUF_C_MESSAGE_INIT(&(descriptor)), __VA_ARGS__})
#define IDM_PART(Name, name, ...) MESSAGE(Hedge__Idm__##Name, hedge__idm__##name##__descriptor, __VA_ARGS__)
#define EMPTY IDM_PART(Empty, empty, )
#define FROM_ZONE(KIND, ...) \
    IDM_PART(FromZone, from_zone, .kind_case = HEDGE__IDM__FROM_ZONE__KIND_##KIND, __VA_ARGS__)
#define TO_ZONE(KIND, ...) \
    IDM_PART(ToZone, to_zone, .kind_case = HEDGE__IDM__TO_ZONE__KIND_##KIND, __VA_ARGS__)
#define TO_WARDEN(KIND, ...) \
    MESSAGE(Hedge__Warden__ToWarden, hedge__warden__to_warden__descriptor, \
            .kind_case = HEDGE__WARDEN__TO_WARDEN__KIND_##KIND, __VA_ARGS__)
#define CONTROL(...) \
    TO_WARDEN(CONTROL, \
              .control = MESSAGE(Hedge__Warden__Control, hedge__warden__control__descriptor, __VA_ARGS__))
#define EXEC TO_WARDEN(CALL, .call = TO_ZONE(EXEC, .exec = IDM_PART(Exec, exec, .container = 1)))
#define EXIT(status) FROM_ZONE(EXIT, .exit = IDM_PART(Exit, exit, .wait_status = (status)))
#define OUTPUT(key, size) FROM_ZONE(OUTPUT, .output = {(size), (uint8_t *)pattern(key)})

extern struct rig {
    char path[64];
    int dir, listener;
    struct shared_pages *pages; /* shared with child processes */
    struct xencons_interface *console;
    struct idm *zone;
    struct idm_stream *call; /* the zone's end of the latest call, until it is closed */
    size_t requests;         /* how many messages of calls the zone has taken */
    bool zone_stalls;
} rig;

void rig_make_directory(void);
void rig_remove_directory(void);

/* Stands in for a full disk: writes are cut short at this file size, then fail. */
void rig_limit_files(rlim_t size);

/* Includes the directory, with a log for container 1. `notify` is how the zone wakes the warden. */
void rig_open(void (*notify)(void *));
void rig_close(void);

/* Attached to the zone and its console; `notify` is how it wakes the zone. */
struct warden *rig_new_warden(uint64_t instance, uint64_t (*clock)(void), void (*notify)(void *));

void rig_zone_send(struct idm_stream *stream, const Hedge__Idm__FromZone *message);
void rig_console_write(const char *text);

struct framed rig_connect(const Hedge__Warden__ToWarden *first);
void rig_tell(struct framed *connection, const Hedge__Warden__ToWarden *message);

/* Checks that what the reader finds is OUTPUT(*count, size), with `count` rising. Returns true at the exit.
 */
bool rig_read_outputs(struct log_reader *reader, size_t size, size_t *count);
