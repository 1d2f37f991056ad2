#include "tools/zonectl/log-reader.h"

static int read_once(struct log_reader *reader, bool follow, struct err *e)
{
    Hedge__V1__LogsRequest request = HEDGE__V1__LOGS_REQUEST__INIT;
    request.target = (char *)reader->target;
    request.follow = follow;
    request.after_position = reader->position;
    scoped_stream struct rpc_stream *stream = api_open(ZONES, "Logs", &request, false, e);
    while (stream) {
        scoped_message Hedge__V1__Output *output = NULL;
        int received = rpc_stream_receive(stream, &output, e);
        if (received <= 0)
            return received;
        for (size_t i = 0; i < api_piece_count(output); i++) {
            reader->position = output->batch->pieces[i]->position;
            if (reader->take)
                reader->take(output->batch->pieces[i], reader->context);
        }
    }
    return -1;
}

int log_reader_run(struct log_reader *reader, bool follow, struct err *e)
{
    while (read_once(reader, follow, e) < 0)
        if (!api_recover(e))
            return -1;
    return 0;
}
