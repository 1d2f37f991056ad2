#include <inttypes.h>
#include <jansson.h>
#include <signal.h>

#include "lib/units.h"
#include "tools/zonectl/verb.h"

enum { STACKS_MAX = 100000, HERTZ_MAX = 999 };

static Hedge__V1__ProfileRequest request = {PROTOBUF_C_MESSAGE_INIT(&hedge__v1__profile_request__descriptor),
                                            .duration_ms = 10000};
static volatile sig_atomic_t is_interrupted;

static int option_hertz(const char *text, void *target, struct err *e)
{
    uint64_t hertz = 0;
    if (number_parse(text, 1, HERTZ_MAX, &hertz, e) < 0)
        return -1;
    *(uint32_t *)target = (uint32_t)hertz;
    return 0;
}

static const struct option_spec options[] = {
    {'t', "time", "DURATION", option_duration, &request.duration_ms, "how long to sample (default: 10s)"},
    {'F', "frequency", "NUMBER", option_hertz, &request.hertz, "samples a second (default: 99)"},
    {0},
};

static void on_interrupt(int number)
{
    (void)number;
    is_interrupted = true;
}

static void add_stacks(json_t *counts, const Hedge__V1__ProfileBatch *batch)
{
    for (size_t i = 0; i < batch->n_stacks; i++) {
        const char *frames = batch->stacks[i]->frames;
        if (json_object_size(counts) >= STACKS_MAX && !json_object_get(counts, frames))
            frames = "[other]";
        json_int_t count = json_integer_value(json_object_get(counts, frames));
        json_object_set_new(counts, frames, json_integer(count + (json_int_t)batch->stacks[i]->count));
    }
}

static int profile(char **operands, struct err *e)
{
    request.zone = operands[0];
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART | SA_RESETHAND},
              NULL);
    scoped_stream struct rpc_stream *stream = api_open(ZONES, "Profile", &request, false, e);
    json_auto_t *counts = json_object();
    uint64_t missed = 0;
    bool lacks_symbols = false;
    int received = stream ? 1 : -1;
    while (received > 0 && !is_interrupted) {
        scoped_message Hedge__V1__ProfileBatch *batch = NULL;
        if ((received = rpc_stream_receive(stream, &batch, e)) <= 0)
            break;
        add_stacks(counts, batch);
        missed += batch->missed_samples;
        lacks_symbols |= batch->lacks_symbols;
    }
    const char *frames = NULL;
    json_t *count = NULL;
    json_object_foreach (counts, frames, count)
        say_line("%s %" JSON_INTEGER_FORMAT, frames, json_integer_value(count));
    if (lacks_symbols)
        complain("the zone's kernel has no symbol table, so its functions are shown as addresses");
    if (missed)
        complain("%" PRIu64 " samples were missed, since the node was busy", missed);
    return MIN(received, 0);
}

const struct verb profile_verb = {
    .name = "profile",
    .summary = "Sample a zone's CPUs from outside, and print folded stacks for a flame graph",
    .details = "The zone is not asked, and need not answer. Ctrl-C ends it early.",
    .syntax = {.options = options, .operands = "ZONE", .least = 1, .most = 1},
    .run = profile,
};
