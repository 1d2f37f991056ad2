#include "zone-init/input.h"

#include <sys/ioctl.h>
#include <termios.h>

#include "zone-init/loop.h"

int input_open(struct input *input, int fd, bool terminal, struct err *e)
{
    if (loop_watch(fd, EPOLLOUT, e) < 0) {
        close(fd);
        return -1;
    }
    *input = (struct input){.open = true, .terminal = terminal, .fd = fd};
    return 0;
}

void input_close(struct input *input)
{
    if (input->open)
        loop_close(&input->fd);
    free(input->pending);
    *input = (struct input){0};
}

bool input_is_busy(const struct input *input)
{
    return input->pending != NULL;
}

/* Returns how much is dealt with. What nobody can read any more is dropped. */
static size_t write_some(const struct input *input, const uint8_t *data, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = write(input->fd, data + done, size - done);
        if (count < 0 && errno != EAGAIN)
            return size;
        if (count <= 0) {
            loop_clear(input->fd);
            break;
        }
        done += (size_t)count;
    }
    return done;
}

void input_write(struct input *input, const uint8_t *data, size_t size)
{
    if (!input->open || size == 0)
        return;
    input->inside_line = data[size - 1] != '\n' && data[size - 1] != '\r';
    size_t done = write_some(input, data, size);
    if (done < size) {
        input->pending = xmemdup(data + done, size - done);
        input->pending_size = size - done;
        input->pending_done = 0;
    }
}

void input_end(struct input *input)
{
    if (!input->terminal) {
        input_close(input);
        return;
    }
    struct termios modes;
    if (tcgetattr(input->fd, &modes) < 0 || modes.c_cc[VEOF] == _POSIX_VDISABLE)
        return;
    /* Inside a line, the first one only passes that line on. */
    const uint8_t ends[] = {modes.c_cc[VEOF], modes.c_cc[VEOF]};
    input_write(input, ends, input->inside_line && (modes.c_lflag & ICANON) ? 2 : 1);
    input->inside_line = false;
}

void input_abandon(struct input *input)
{
    if (input->terminal || !input->pending)
        input_close(input);
    else
        input->ended = true;
}

void input_resize(const struct input *input, uint32_t rows, uint32_t columns)
{
    struct winsize size = {.ws_row = MIN(rows, UINT16_MAX), .ws_col = MIN(columns, UINT16_MAX)};
    if (input->terminal)
        ioctl(input->fd, TIOCSWINSZ, &size);
}

void input_advance(struct input *input)
{
    if (!input->pending || !loop_ready(input->fd))
        return;
    input->pending_done +=
        write_some(input, input->pending + input->pending_done, input->pending_size - input->pending_done);
    if (input->pending_done < input->pending_size)
        return;
    free(pointer_take(input->pending));
    if (input->ended)
        input_close(input);
}
