/* Processes and their ends, between the API's terms, an image's and a zone's. */
#pragma once

#include "daemon/disk/disks.h"
#include "daemon/image/images.h"
#include "proto/idm.pb-c.h"
#include "proto/zones.pb-c.h"

/* A process's arguments and environment together. */
#define PROCESS_SIZE_MAX (960 * KIB)

int process_check(const Hedge__V1__Process *process, struct err *e);

/* What a run of the image executes, by Docker's rules. The caller frees it. */
Hedge__V1__Process *process_for_run(const Hedge__V1__RunRequest *request, const struct image *image,
                                    struct err *e);

/* These results point into their arguments. */
Hedge__Idm__Process process_for_zone(const Hedge__V1__Process *process, Hedge__Idm__TerminalSize *size);
Hedge__Idm__TerminalSize terminal_size_for_zone(const Hedge__V1__TerminalSize *size);
Hedge__Idm__Extent extent_for_zone(struct extent extent);

Hedge__V1__Exit exit_make(uint32_t code, const char *reason, const char *message);
Hedge__V1__Exit exit_from_zone(const Hedge__Idm__Exit *exit);
Hedge__V1__Exit exit_with_zone(const Hedge__V1__Zone *zone);

enum { EXIT_START_FAILED = 125, EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127, EXIT_KILLED = 137 };
uint32_t exit_code_for_failure(const Hedge__Idm__Failure *failure);
