#include "tools/zonectl/log-lines.h"

#include <string.h>

#include "lib/message.h"
#include "tools/zonectl/format.h"

struct kept_output {
    STAILQ_ENTRY(kept_output) next;
    Hedge__V1__Output *output;
    size_t newlines;
};

ProtobufCBinaryData *log_bytes(const Hedge__V1__Output *output)
{
    bool errors = output->kind_case == HEDGE__V1__OUTPUT__KIND_ERROR_OUTPUT;
    return (ProtobufCBinaryData *)(errors ? &output->error_output : &output->output);
}

static size_t count_newlines(ProtobufCBinaryData data)
{
    size_t count = 0;
    for (size_t i = 0; i < data.len; i++)
        count += data.data[i] == '\n';
    return count;
}

void log_tail_init(struct log_tail *tail, uint64_t lines)
{
    *tail = (struct log_tail){.wanted = lines};
    STAILQ_INIT(&tail->kept);
}

static void drop_first(struct log_tail *tail)
{
    struct kept_output *first = STAILQ_FIRST(&tail->kept);
    STAILQ_REMOVE_HEAD(&tail->kept, next);
    tail->newlines -= first->newlines;
    message_free(first->output);
    free(first);
}

void log_tail_add(const Hedge__V1__Output *output, void *context)
{
    struct log_tail *tail = context;
    ProtobufCBinaryData data = *log_bytes(output);
    if (data.len == 0 || tail->wanted == 0)
        return;
    struct kept_output *kept = xcalloc(1, sizeof *kept);
    kept->output = message_copy(output);
    kept->newlines = count_newlines(data);
    STAILQ_INSERT_TAIL(&tail->kept, kept, next);
    tail->newlines += kept->newlines;
    tail->ends_mid_line = data.data[data.len - 1] != '\n';
    while (tail->newlines - STAILQ_FIRST(&tail->kept)->newlines > tail->wanted)
        drop_first(tail);
}

void log_tail_drain(struct log_tail *tail, void (*take)(const Hedge__V1__Output *, void *), void *context)
{
    uint64_t lines = tail->newlines + tail->ends_mid_line, surplus = lines - MIN(lines, tail->wanted);
    for (; !STAILQ_EMPTY(&tail->kept); drop_first(tail)) {
        Hedge__V1__Output view = *STAILQ_FIRST(&tail->kept)->output;
        ProtobufCBinaryData *data = log_bytes(&view);
        for (; surplus > 0 && data->len > 0; data->len--)
            surplus -= *data->data++ == '\n';
        if (data->len > 0)
            take(&view, context);
    }
}

ProtobufCBinaryData log_stamp(ProtobufCBinaryData data, uint64_t time, bool *mid_line)
{
    struct phrase stamp = format_time(time);
    char *stamped = xcalloc(data.len + (count_newlines(data) + 1) * (strlen(stamp.text) + 1), 1),
         *out = stamped;
    for (size_t i = 0; i < data.len; i++) {
        if (!*mid_line) {
            out = stpcpy(out, stamp.text);
            *out++ = ' ';
        }
        *out++ = (char)data.data[i];
        *mid_line = data.data[i] != '\n';
    }
    return (ProtobufCBinaryData){.len = out - stamped, .data = (uint8_t *)stamped};
}
