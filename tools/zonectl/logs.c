#include "lib/text.h"
#include "lib/units.h"
#include "tools/zonectl/log-lines.h"
#include "tools/zonectl/log-reader.h"
#include "tools/zonectl/relay.h"
#include "tools/zonectl/verb.h"

#define ALL_LINES UINT64_MAX

static struct {
    bool follow, timestamps;
    uint64_t lines;
} given = {.lines = ALL_LINES};

static int option_tail(const char *text, void *target, struct err *e)
{
    *(uint64_t *)target = ALL_LINES;
    return text_equal(text, "all") || text_equal(text, "-1") ? 0
                                                             : number_parse(text, 0, UINT32_MAX, target, e);
}

static const struct option_spec options[] = {
    FLAG_OPTION('f', "follow", &given.follow, "go on until the container exits"),
    FLAG_OPTION('t', "timestamps", &given.timestamps,
                "start each line with the time that the node received it"),
    {'n', "tail", "LINES", option_tail, &given.lines, "start this many lines before the end (default: all)"},
    {0},
};

static void show(const Hedge__V1__Output *output, void *context)
{
    bool *mid_line = (bool *)context + (output->kind_case == HEDGE__V1__OUTPUT__KIND_ERROR_OUTPUT);
    Hedge__V1__Output view = *output;
    if (given.timestamps)
        *log_bytes(&view) = log_stamp(*log_bytes(output), output->time, mid_line);
    relay_write_output(&view);
    if (given.timestamps)
        free(log_bytes(&view)->data);
}

static int logs(char **operands, struct err *e)
{
    scoped(pinned_free) struct pinned pinned = {0};
    if (api_pin(operands[0], &pinned, e) < 0)
        return -1;
    bool mid_line[2] = {false, false};
    struct log_tail tail;
    struct log_reader past = {.target = pinned.target, .take = log_tail_add, .context = &tail};
    if (given.lines != ALL_LINES) {
        log_tail_init(&tail, given.lines);
        int result = log_reader_run(&past, false, e);
        log_tail_drain(&tail, show, mid_line);
        if (result < 0 || !given.follow)
            return result;
    }
    struct log_reader rest = {
        .target = pinned.target, .position = past.position, .take = show, .context = mid_line};
    return log_reader_run(&rest, given.follow, e);
}

const struct verb logs_verb = {
    .name = "logs",
    .summary = "Show a container's output",
    .syntax = {.options = options,
               .docker_only = "--since --until --details",
               .operands = "NAME",
               .least = 1,
               .most = 1},
    .run = logs,
};
