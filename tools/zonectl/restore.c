#include "lib/file.h"
#include "lib/text.h"
#include "tools/zonectl/verb.h"

enum { PIECE_SIZE = 256 * 1024 };

static Hedge__V1__RestoreRequest request = HEDGE__V1__RESTORE_REQUEST__INIT;

static const struct option_spec options[] = {
    {0, "name", "NAME", option_text, &request.name, "call the zone so, and not as it was called"},
    {0},
};

static int send_archive(struct rpc_stream *stream, int fd, const char *path, struct err *e)
{
    static uint8_t bytes[PIECE_SIZE];
    Hedge__V1__RestoreRequest piece = HEDGE__V1__RESTORE_REQUEST__INIT;
    ssize_t count = 0;
    do
        piece.data = (ProtobufCBinaryData){(size_t)(count = read_full(fd, bytes, sizeof bytes)), bytes};
    while (count >= 0 && rpc_stream_send(stream, count ? &piece : NULL) && count);
    return count < 0 ? err_sys(e, "read %s", path) : 0;
}

static int restore(char **operands, struct err *e)
{
    const char *path = operands[0];
    scoped_fd int fd =
        text_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return err_sys(e, "open %s", path);
    if (isatty(fd))
        return err_set(e, EINVAL, "a terminal is not a checkpoint");
    scoped_stream struct rpc_stream *stream = api_open(ZONES, "Restore", &request, true, e);
    if (!stream || send_archive(stream, fd, path, e) < 0)
        return -1;
    scoped_message Hedge__V1__Zone *zone = rpc_stream_result(stream, e);
    if (!zone)
        return err_wrap(e, "%s", path);
    say_line("%s", zone->id);
    return 0;
}

const struct verb restore_verb = {
    .name = "restore",
    .summary = "Make a zone that goes on from a checkpoint",
    .details =
        "FILE is - for standard input. The zone gets a new id and new addresses. Its images must be here.",
    .syntax = {.options = options, .operands = "FILE", .least = 1, .most = 1},
    .run = restore,
};
