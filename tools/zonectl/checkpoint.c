#include "lib/file.h"
#include "tools/zonectl/new-file.h"
#include "tools/zonectl/verb.h"

static bool stops;

static const struct option_spec options[] = {
    FLAG_OPTION(0, "stop", &stops, "stop the zone once the file is written, instead of letting it go on"),
    {0},
};

static int receive_archive(int file, void *stream, struct err *e)
{
    for (;;) {
        scoped_message Hedge__V1__CheckpointPiece *piece = NULL;
        int received = rpc_stream_receive(stream, &piece, e);
        if (received <= 0)
            return received ?: err_set(e, EPROTO, "zoned left the checkpoint unfinished");
        if (write_all(file, piece->data.data, piece->data.len) < 0 || (piece->is_last && fsync(file) < 0))
            return err_sys(e, "write");
        if (piece->is_last)
            return 0;
    }
}

static int checkpoint(char **operands, struct err *e)
{
    Hedge__V1__CheckpointRequest request = HEDGE__V1__CHECKPOINT_REQUEST__INIT, receipt = request;
    request.zone = operands[0], request.stop = stops;
    receipt.is_stored = true;
    scoped(new_file_close) struct new_file file = {.fd = -1};
    if (new_file_open(&file, operands[1], e) < 0)
        return -1;
    scoped_stream struct rpc_stream *stream = api_open(ZONES, "Checkpoint", &request, true, e);
    if (!stream || receive_archive(file.fd, stream, e) < 0 || new_file_keep(&file, e) < 0)
        return -1;
    rpc_stream_send(stream, &receipt);
    scoped_message Hedge__V1__CheckpointPiece *surplus = NULL;
    if (rpc_stream_receive(stream, &surplus, e) < 0)
        return -1;
    say_line("%s", operands[1]);
    return 0;
}

const struct verb checkpoint_verb = {
    .name = "checkpoint",
    .summary = "Write a zone's memory, disks and logs to a file, from which it can go on",
    .details =
        "The zone stands still meanwhile, and its execs are cut off. The file holds all of its secrets.",
    .syntax = {.options = options, .operands = "ZONE FILE", .least = 2, .most = 2},
    .run = checkpoint,
};
