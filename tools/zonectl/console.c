#include "tools/zonectl/format.h"
#include "tools/zonectl/relay.h"
#include "tools/zonectl/verb.h"

static bool follow;

static const struct option_spec options[] = {
    FLAG_OPTION('f', "follow", &follow, "go on until the zone stops"),
    {0},
};

static void show_escaped(struct escaper *escaper, ProtobufCBinaryData data, bool last)
{
    scoped_free char *text = escaper_feed(escaper, data.data, data.len, last);
    say("%s", text);
}

static int console(char **operands, struct err *e)
{
    Hedge__V1__ConsoleRequest request = HEDGE__V1__CONSOLE_REQUEST__INIT;
    request.zone = operands[0];
    request.follow = follow;
    scoped_stream struct rpc_stream *stream = api_open(ZONES, "Console", &request, false, e);
    bool escape = isatty(STDOUT_FILENO);
    for (struct escaper escaper = {0}; stream;) {
        scoped_message Hedge__V1__Output *output = NULL;
        int received = rpc_stream_receive(stream, &output, e);
        if (received <= 0) {
            show_escaped(&escaper, message_bytes(""), true);
            return received;
        }
        for (size_t i = 0; i < api_piece_count(output); i++)
            if (escape)
                show_escaped(&escaper, output->batch->pieces[i]->output, false);
            else
                relay_write_output(output->batch->pieces[i]);
    }
    return -1;
}

const struct verb console_verb = {
    .name = "console",
    .summary = "Show what a zone's kernel has printed",
    .details = "On a terminal, control characters are shown as \\xNN.",
    .syntax = {.options = options, .operands = "ZONE", .least = 1, .most = 1},
    .run = console,
};
