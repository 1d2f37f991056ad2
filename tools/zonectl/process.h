/* The options that `run` and `exec` share, and the process that they describe. */
#pragma once

#include "proto/zones.pb-c.h"
#include "tools/zonectl/options.h"

struct environment {
    ProtobufCBinaryData *entries; /* NAME=VALUE, each with a NUL after it */
    size_t count;
};

struct process_options {
    bool interactive, terminal;
    const char *user, *directory;
    struct environment from_files, from_options;
    Hedge__V1__Process process;
    Hedge__V1__TerminalSize size;
};

/* NAME=VALUE, or NAME for our own value if we have one. A name's last value wins. */
int option_env(const char *text, void *environment, struct err *e);

/* Such lines, taken literally as in Docker, and comments. */
int option_env_file(const char *path, void *environment, struct err *e);

#define PROCESS_OPTIONS(given) \
    FLAG_OPTION('i', "interactive", &(given).interactive, "pass standard input on"), \
        FLAG_OPTION('t', "tty", &(given).terminal, "give it a terminal"), \
        {'e', \
         "env", \
         "NAME[=VALUE]", \
         option_env, \
         &(given).from_options, \
         "set a variable; NAME alone passes yours on"}, \
        {0, "env-file", "FILE", option_env_file, &(given).from_files, "set the variables in FILE"}, \
        {'u', "user", "USER[:GROUP]", option_text, &(given).user, "run as this user, by name or number"}, \
    { \
        'w', "workdir", "DIR", option_text, &(given).directory, "start in this directory" \
    }

/* The result lives in `given`, and points into `args`. */
Hedge__V1__Process *process_describe(struct process_options *given, char **args);
void process_options_free(struct process_options *given);
