#include "zone-init/output.h"

#include <sys/ioctl.h>

#include "zone-init/loop.h"
#include "zone-init/wire.h"

/* A terminal cannot tell how much it holds, but it is less than this. */
#define TERMINAL_BACKLOG_MAX (128 * KIB)

static uint8_t buffer[IDM_OUTPUT_MAX];
static int *abandoned;
static size_t abandoned_count;

int output_add(struct output *output, enum output_kind kind, int fd, struct err *e)
{
    if (loop_watch(fd, EPOLLIN, e) < 0) {
        close(fd);
        return -1;
    }
    output->sources[kind == OUTPUT_STDERR] =
        (struct output_source){.open = true, .terminal = kind == OUTPUT_TERMINAL, .fd = fd, .left = SIZE_MAX};
    return 0;
}

static void source_close(struct output_source *source)
{
    loop_close(&source->fd);
    source->open = false;
}

static void source_abandon(struct output_source *source)
{
    if (source->terminal || loop_ready(source->fd) == EPOLLHUP) {
        source_close(source);
        return;
    }
    abandoned = xreallocarray(abandoned, abandoned_count + 1, sizeof *abandoned);
    abandoned[abandoned_count++] = source->fd;
    source->open = false;
    loop_again();
}

void output_note_exit(struct output *output)
{
    output->exited = true;
    for (size_t i = 0; i < COUNT_OF(output->sources); i++) {
        struct output_source *source = &output->sources[i];
        if (!source->open)
            continue;
        int waiting = 0;
        if (source->terminal)
            source->left = TERMINAL_BACKLOG_MAX;
        else if (ioctl(source->fd, FIONREAD, &waiting) == 0 && waiting > 0)
            source->left = (size_t)waiting;
        else
            source_abandon(source);
    }
}

static void send_buffer(struct idm_stream *stream, bool is_stderr, size_t size)
{
    ProtobufCBinaryData data = {.len = size, .data = buffer};
    struct err e;
    idm_send(stream,
             is_stderr ? from_zone(ERROR_OUTPUT, .error_output = data) : from_zone(OUTPUT, .output = data),
             &e);
}

/* Returns how many bytes it put in the buffer. */
static size_t source_read(struct output_source *source, bool exited)
{
    ssize_t count = read(source->fd, buffer, MIN(sizeof buffer, source->left));
    if (count > 0) {
        if (exited && (source->left -= (size_t)count) == 0)
            source_abandon(source);
        return (size_t)count;
    }
    if (exited)
        source_abandon(source);
    else if (source->terminal || (count < 0 && errno == EAGAIN))
        loop_clear(source->fd); /* a terminal that nobody has open gives EIO, but may be opened again */
    else
        source_close(source);
    return 0;
}

static bool has_work(const struct output *output, size_t index)
{
    const struct output_source *source = &output->sources[index];
    return source->open && (output->exited || loop_ready(source->fd));
}

bool output_relay(struct output *output, struct idm_stream *stream, bool ignore_credit)
{
    while (has_work(output, 0) || has_work(output, 1)) {
        if (!ignore_credit && !idm_can_send(stream))
            return false;
        /* Taking turns keeps a flood on one pipe from starving the other. */
        size_t index = has_work(output, output->turn) ? output->turn : !output->turn;
        output->turn = !index;
        size_t size = source_read(&output->sources[index], output->exited);
        if (size)
            send_buffer(stream, index == 1, size);
    }
    return output->exited;
}

void output_abandon(struct output *output)
{
    for (size_t i = 0; i < COUNT_OF(output->sources); i++)
        if (output->sources[i].open)
            source_abandon(&output->sources[i]);
}

void abandoned_outputs_advance(void)
{
    for (size_t i = abandoned_count; i-- > 0;) {
        if (!loop_ready(abandoned[i]))
            continue;
        ssize_t count = read(abandoned[i], buffer, sizeof buffer);
        if (count > 0) {
            loop_again();
        } else if (count < 0 && errno == EAGAIN) {
            loop_clear(abandoned[i]);
        } else {
            loop_close(&abandoned[i]);
            abandoned[i] = abandoned[--abandoned_count];
        }
    }
}
