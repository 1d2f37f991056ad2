/* The configuration file, which all of Hedge's daemons read. docs/configuration.md describes each key. */
#pragma once

#include "lib/base.h"

#define SETTINGS_PATH "/etc/hedge/hedge.yaml"
#define NO_CONTAINERD "none"
#define NO_LISTENING "none"
#define RELEASES_DIRECTORY "/var/lib/hedge/releases" /* the units name it, so it does not move */
#define MIGRATION_PORT "9780"
#define BUILTIN_KERNEL "hedge/kernel:default"

struct registry_settings {
    char *host;     /* its key under `registries`, in lower case: "docker.io", "localhost:5000" */
    char **mirrors; /* URLs, tried in order before the registry itself; ends with NULL; never NULL */
    char *ca_file;  /* or NULL */
    bool plain_http;
};

enum { PEER_NAME_MAX = 253 };

struct peer_settings {
    char *name;    /* its key under `migration.peers`, in lower case, which its certificate bears */
    char *address; /* HOST:PORT, or NULL for its name and MIGRATION_PORT */
};

struct driver_settings {
    char *name;            /* its key under `drivers`, in lower case */
    char *kind, *device;   /* as written */
    char *kernel;          /* hedge/kernel:drivers */
    uint64_t memory, cpus; /* 128 MiB and 1 */
    /* Only for a GPU. lib/driver-settings.h applies their defaults. */
    uint64_t shares, quota, server_memory;
    char *image, **files;
};

struct gpu_settings {
    char *device;          /* its key under `gpus` */
    char *kernel;          /* hedge/kernel:drivers */
    char **files;          /* shell patterns */
    char *wiper;           /* an image, or "none" */
    uint64_t wiper_memory; /* 256 MiB */
};

struct settings {
    char *state_directory;   /* /var/lib/hedge */
    char *runtime_directory; /* /run/hedge */
    struct {
        char *kernel;                        /* hedge/kernel:default */
        char *mode;                          /* pv */
        uint64_t memory;                     /* 256 MiB */
        uint64_t cpus;                       /* 1 */
        uint64_t disk_size;                  /* 10 GiB of writes per container; from 64 MiB to 1 TiB */
        uint64_t disk_rate, disk_operations; /* a second, for each disk and direction; 0 is no limit */
        uint64_t log_size;                   /* 64 MiB per container; from 1 MiB */
        uint64_t log_rate;                   /* 32 MiB a second per zone */
        uint64_t start_timeout;              /* 120 s, in ms like every duration here */
        uint64_t first_uid;     /* 1900000000: image helpers run as this user, wardens as those after it */
        uint64_t kept_consoles; /* 64 MiB */
        char **revoked_kernels; /* shell patterns */
    } zones;
    struct {
        uint64_t interval, deadline; /* 10 s and 60 s */
    } health;
    struct {
        char *listen; /* 127.0.0.1:9779, or NO_LISTENING */
    } metrics;
    struct {
        char *group; /* or NULL */
    } api;
    struct {
        uint64_t pluggable_cpus;  /* 8 */
        uint64_t shared_cpus;     /* 2 */
        uint64_t shrink_deadline; /* 30 s */
    } resources;
    struct {
        uint64_t least, most; /* 4 and 16; the second wins */
    } pool;
    struct {
        uint64_t interval;    /* 5 s; from 100 ms */
        uint64_t deadline;    /* 60 s */
        uint64_t alert_zones; /* 3 */
    } heartbeat;
    struct {
        uint64_t max_size;  /* 32 GiB unpacked; at most 256 GiB */
        uint64_t max_files; /* 2,000,000 */
    } images;
    struct {
        char **allowed_paths, **readable_paths, **only_paths, **protected_paths;
    } volumes;
    struct {
        char *cni_config_directory;              /* /etc/cni/net.d */
        char **cni_plugin_directories;           /* empty stands for /opt/cni/bin and /usr/lib/cni */
        uint64_t cni_timeout;                    /* 60 s for each plugin */
        char **egress, **ingress, **node_access; /* one rule in each */
        char **resolvers;
        char *egress_bandwidth, *ingress_bandwidth; /* or NULL */
        uint64_t packet_rate;                       /* 0 is no limit */
        uint64_t flows;                             /* 16,384 for each zone */
    } network;
    struct {
        uint64_t denials_per_minute; /* 0 is never */
        bool on_forgery, on_protocol_violation, on_false_report, pause;
    } quarantine;
    struct {
        char *containerd;        /* its socket, or NO_CONTAINERD */
        char *kubelet_directory; /* /var/lib/kubelet */
        char *kubelet_cgroup;    /* /system.slice/kubelet.service */
        char **force_namespaces; /* these three hold shell patterns */
        char **exempt_namespaces;
        char **kernels;
        uint64_t memory_overhead; /* 64 MiB */
        uint64_t root_reserve;    /* 512 MiB */
        bool pull_through_containerd;
    } kubernetes;
    struct {
        char *listen;                      /* NO_LISTENING */
        char *certificate, *key, *ca_file; /* or NULL, if there are no peers */
        uint64_t timeout;                  /* 1 h */
        char **shared_networks;            /* shell patterns */
        struct peer_settings *peers;
        size_t peer_count;
    } migration;
    struct registry_settings *registries;
    size_t registry_count;
    struct driver_settings *drivers;
    size_t driver_count;
    struct gpu_settings *gpus;
    size_t gpu_count;
};

/* Fills in defaults for what the file leaves out. A missing file is an error only if it is `required`. */
int settings_load(struct settings *settings, const char *path, bool required, struct err *e);
void settings_free(struct settings *settings);

/* Fails if they differ in what a running daemon cannot change. */
int settings_check_change(const struct settings *before, const struct settings *after, struct err *e);
