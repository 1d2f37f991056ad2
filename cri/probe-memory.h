/* ExecSync runs hooks as well as probes, but only a probe comes again and again. While its pod sleeps, it is
 * given its last result. */
#pragma once

#include "proto/cri.pb-c.h"

#include "lib/base.h"

enum { COMMANDS_REMEMBERED = 8 };

/* Starts as zeros. */
struct probe_memory {
    struct remembered_command {
        uint64_t fingerprint;
        int32_t exit_code;
        bool has_recurred;
    } commands[COMMANDS_REMEMBERED];
    size_t count;
};

uint64_t probe_fingerprint(const Runtime__V1__ExecSyncRequest *request);

/* Whether that command has run at least twice, and passed the last time. */
bool probe_has_passed(const struct probe_memory *memory, uint64_t fingerprint);
void probe_note_result(struct probe_memory *memory, uint64_t fingerprint, int32_t exit_code);
