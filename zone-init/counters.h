/* Numbers from the kernel's text files. One that cannot be read counts as 0. */
#pragma once

#include "lib/base.h"

struct counters {
    char text[4096]; /* the start of the file, which is where all that we want is */
};

struct counters counters_read(int fd);
struct counters counters_read_at(int dir, const char *path);

/* The number on the first line that starts with `key`. "" is the first line. */
uint64_t counters_get(const struct counters *counters, const char *key);

#define BALLOON "/sys/devices/system/xen_memory/xen_memory0"

/* An elastic kernel counts what it can still get as free. */
struct zone_memory {
    uint64_t total, available;
    uint64_t spare; /* free or page cache; `available` also counts slabs that a new kernel cannot give up */
};
struct zone_memory zone_memory_read(void);
