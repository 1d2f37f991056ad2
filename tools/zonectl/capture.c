#include <fcntl.h>

#include "lib/file.h"
#include "lib/text.h"
#include "tools/zonectl/verb.h"

static const char *path = "-";

static const struct option_spec options[] = {
    {'w', "write", "FILE", option_text, &path, "write to this file, and not to standard output"},
    {0},
};

static int capture(char **operands, struct err *e)
{
    bool to_file = !text_equal(path, "-");
    if (!to_file && isatty(STDOUT_FILENO))
        return err_set(e, EINVAL,
                       "a capture is not for a terminal: give -w FILE, or pipe it to tcpdump -r -");
    Hedge__V1__Target target = HEDGE__V1__TARGET__INIT;
    target.target = operands[0];
    scoped_stream struct rpc_stream *stream = api_open(ZONES, "Capture", &target, false, e);
    for (scoped_fd int file = -1; stream;) {
        scoped_message Hedge__V1__Output *output = NULL;
        int received = rpc_stream_receive(stream, &output, e);
        if (received <= 0)
            return received;
        /* Only once there is a capture to put in its place. */
        if (to_file && file < 0 && (file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) < 0)
            return err_sys(e, "create %s", path);
        if (output->kind_case == HEDGE__V1__OUTPUT__KIND_ERROR_OUTPUT)
            complain("%.*s", (int)output->error_output.len, (const char *)output->error_output.data);
        else if (!to_file)
            output_write(STDOUT_FILENO, output->output.data, output->output.len);
        else if (write_all(file, output->output.data, output->output.len) < 0)
            return err_sys(e, "write %s", path);
    }
    return -1;
}

const struct verb capture_verb = {
    .name = "capture",
    .summary = "Record a zone's frames as pcap, until it stops or this is interrupted",
    .details = "It has all that the zone sends, even if that is denied, and all that reaches it.",
    .syntax = {.options = options, .operands = "ZONE", .least = 1, .most = 1},
    .run = capture,
};
