/* Reads a YAML file into a struct that a table of keys describes. Keys and booleans may have any letter
 * case, a key without a value keeps its default, and errors start with FILE:LINE. */
#pragma once

#include "lib/base.h"

enum {
    CONFIG_BYTES_MAX = 256 * 1024,
    CONFIG_DEPTH_MAX = 16,
    CONFIG_ALIASES_MAX = 64,
    CONFIG_ITEMS_MAX = 256
};

enum config_type {
    CONFIG_TEXT,      /* char *, or NULL */
    CONFIG_TEXT_LIST, /* char **, ending with NULL; one text alone is a list too */
    CONFIG_FLAG,      /* bool */
    CONFIG_NUMBER,    /* uint64_t */
    CONFIG_SIZE,      /* uint64_t, in bytes */
    CONFIG_DURATION,  /* uint64_t, in milliseconds */
    CONFIG_SECTION,   /* `keys`, whose offsets count from the same struct as the section's own */
    CONFIG_MAP,       /* an array of structs that `keys` describes; each starts with its lower-case name */
};

/* A table of these ends with a NULL name. */
struct config_key {
    const char *name;
    enum config_type type;
    size_t offset;
    const char *initial; /* the default, as it would be written in the file */
    uint64_t least, most;
    const struct config_key *keys;
    size_t entry_size, count_offset; /* of a map's structs, and of the size_t that counts them */
    /* Optional. Gets a text, each text of a list, each name of a map, or the struct around a section. */
    int (*check)(const void *value, struct err *e);
    /* Optional. Gets the struct around a map, each time that an entry has been added. */
    int (*check_entry)(const void *value, struct err *e);
};

/* `target` starts zeroed. A missing file is an error only if `required`. A failure leaves nothing to free. */
int config_load(const struct config_key *keys, void *target, const char *path, bool required, struct err *e);
void config_free(const struct config_key *keys, void *target);
