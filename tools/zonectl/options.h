/* A verb's command line, read as Docker reads its own: -it, -m64m, -m 64m, --memory=64m, --rm=false. */
#pragma once

#include "lib/base.h"

/* A table of these ends with a NULL name. */
struct option_spec {
    char letter; /* or 0 */
    const char *name;
    const char *value_name; /* NULL for a flag */
    int (*parse)(const char *text, void *target, struct err *e);
    void *target;
    const char *help; /* NULL hides it */
};

struct syntax {
    const struct option_spec *options;
    const char *docker_only; /* Docker's options that are refused by name: "-p --publish" */
    const char *operands;    /* "IMAGE [COMMAND...]" */
    size_t least, most;      /* how many operands */
    bool takes_command;      /* options end at the first operand */
};

#define ANY_NUMBER SIZE_MAX

/* Moves the operands to the front of `args`; both lists end with NULL. Options from `common` are accepted
 * too. Returns 1 if help was asked for. */
int options_parse(const struct syntax *syntax, const struct option_spec *common, char **args, struct err *e);

int option_flag(const char *text, void *bool_target, struct err *e);
int option_text(const char *text, void *text_target, struct err *e);
int option_size(const char *text, void *uint64_target, struct err *e);
int option_cpus(const char *text, void *uint32_millis_target, struct err *e);
int option_duration(const char *text, void *uint32_ms_target, struct err *e);
int option_format(const char *text, void *bool_json_target, struct err *e);

#define FLAG_OPTION(letter, name, target, help) \
    { \
        letter, name, NULL, option_flag, target, help \
    }
#define FORMAT_OPTIONS(json_target) \
    {'o', "output", "FORMAT", option_format, json_target, "text (the default) or json"}, \
    { \
        0, "format", "FORMAT", option_format, json_target, NULL \
    }
