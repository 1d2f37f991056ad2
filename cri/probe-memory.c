#include "cri/probe-memory.h"

#include <string.h>

#include "lib/fingerprint.h"

uint64_t probe_fingerprint(const Runtime__V1__ExecSyncRequest *request)
{
    uint64_t fingerprint = fingerprint_add(FINGERPRINT_START, &request->timeout, sizeof request->timeout);
    for (size_t i = 0; i < request->n_cmd; i++)
        fingerprint = fingerprint_add(fingerprint, request->cmd[i], strlen(request->cmd[i]) + 1);
    return fingerprint;
}

static size_t place_of(const struct probe_memory *memory, uint64_t fingerprint)
{
    size_t place = 0;
    while (place < COMMANDS_REMEMBERED && memory->commands[place].fingerprint != fingerprint)
        place++;
    return place;
}

bool probe_has_passed(const struct probe_memory *memory, uint64_t fingerprint)
{
    size_t place = place_of(memory, fingerprint);
    return place < COMMANDS_REMEMBERED && memory->commands[place].has_recurred &&
           !memory->commands[place].exit_code;
}

void probe_note_result(struct probe_memory *memory, uint64_t fingerprint, int32_t exit_code)
{
    size_t place = place_of(memory, fingerprint);
    bool is_known = place < COMMANDS_REMEMBERED;
    memory->commands[is_known ? place : memory->count++ % COMMANDS_REMEMBERED] =
        (struct remembered_command){fingerprint, exit_code, is_known};
}
