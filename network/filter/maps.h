/* The filter's program and maps, which are pinned below the runtime directory and so outlast zone-net. */
#pragma once

#include <bpf/bpf.h>

#include "lib/rule.h"
#include "lib/settings.h"
#include "network/bpf/layout.h"

/* Loads this release's program, unless it is there. Running zones keep the one that they started with. */
int maps_prepare(const struct settings *settings, struct err *e);

/* These return a descriptor. The names are those in network/bpf/maps.h. */
int maps_open_program(const struct settings *settings, struct err *e);
int maps_open(const struct settings *settings, const char *name, struct err *e);
int maps_open_of_zone(const struct settings *settings, const char *name, uint32_t index, struct err *e);

/* A map for one zone, and the step that gives it to the zone in place of any other. That waits until no
 * packet uses the former. */
int maps_make(enum bpf_map_type type, const char *name, size_t key_size, size_t value_size, size_t entries,
              struct err *e);
int maps_put(const struct settings *settings, const char *name, uint32_t index, const void *value,
             struct err *e);

/* From every map. */
int maps_forget_zone(const struct settings *settings, uint32_t index, struct err *e);

/* All 0 for a zone that has none. `map` is "meters". */
struct meters maps_read_meters(int map, uint32_t index);

static inline struct address address_for_filter(struct in6_addr address)
{
    return (struct address){
        {address.s6_addr32[0], address.s6_addr32[1], address.s6_addr32[2], address.s6_addr32[3]}};
}

static inline struct address_text address_of_filter(const struct address *address)
{
    const __be32 *words = address->words;
    return address_format(&(struct in6_addr){.s6_addr32 = {words[0], words[1], words[2], words[3]}});
}
