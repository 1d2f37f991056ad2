/* The root zone's side of `node exec`: carries one command's streams, signals and exit code. */
#include <poll.h>
#include <signal.h>
#include <termios.h>

#include "tools/node/agent/command.h"
#include "tools/node/agent/services.h"
#include "tools/node/link/protocol.h"

enum { HANG_UP_GRACE_MS = 3000, LEFTOVER_READS_MAX = 32 };

struct execution {
    struct wire *client;
    struct command_request request;
    struct command command;
    struct byte_queue input;
    bool input_ended;
};

static int read_request(struct wire *client, struct command_request *request, struct err *e)
{
    struct wire_frame frame;
    while (wire_await(client, &frame, -1, e) == 0) {
        if (frame.type == NODE_EXEC_ARGUMENT) {
            request->arguments = xreallocarray(request->arguments, request->count + 2, sizeof(char *));
            request->arguments[request->count++] = xstrndup(frame.body, frame.size);
            request->arguments[request->count] = NULL;
        } else if (frame.type == NODE_EXEC_TERMINAL && !request->terminal_type) {
            request->terminal_type = xstrndup(frame.body, frame.size);
        } else if (frame.type == NODE_EXEC_RESIZE) {
            if (wire_unpack(&frame, &request->size, sizeof request->size, e) < 0)
                break;
        } else if (frame.type == NODE_EXEC_START && request->count > 0) {
            return 0;
        } else {
            return err_set(e, EPROTO, "frame of type %u before a command", frame.type);
        }
    }
    return -1;
}

static int handle_frame(struct execution *run, const struct wire_frame *frame, struct err *e)
{
    uint32_t number;
    switch (frame->type) {
    case NODE_EXEC_INPUT:
        if (run->input.size + frame->size > NODE_EXEC_WINDOW)
            return err_set(e, EPROTO, "more input than credit");
        byte_queue_add(&run->input, frame->body, frame->size);
        run->input_ended = frame->size == 0;
        return 0;
    case NODE_EXEC_SIGNAL:
        if (wire_unpack(frame, &number, sizeof number, e) < 0)
            return -1;
        killpg(run->command.pid, (int)number);
        return 0;
    case NODE_EXEC_RESIZE:
        if (wire_unpack(frame, &run->request.size, sizeof run->request.size, e) < 0)
            return -1;
        ioctl(run->command.streams[STDOUT_FILENO], TIOCSWINSZ, &run->request.size);
        return 0;
    default:
        return err_set(e, EPROTO, "frame of type %u during a command", frame->type);
    }
}

static int handle_frames(struct execution *run, struct err *e)
{
    struct wire_frame frame;
    int found;
    while ((found = wire_next(run->client, &frame, e)) > 0)
        if (handle_frame(run, &frame, e) < 0)
            return -1;
    return found;
}

static void pass_input(struct execution *run)
{
    int *fd = &run->command.streams[STDIN_FILENO];
    size_t before = run->input.size;
    if (*fd < 0 || byte_queue_flush(&run->input, *fd) < 0) {
        /* The client gets no more credit, so it stops reading its own input. */
        byte_queue_clear(&run->input);
        fd_close(fd);
        return;
    }
    if (before > run->input.size)
        wire_put_number(run->client, NODE_EXEC_CREDIT, 0, before - run->input.size);
    if (run->input_ended && run->input.size == 0) {
        /* A terminal has no end of input but the character for it. */
        if (!run->request.terminal_type || write(*fd, &(char){CEOF}, 1) == 1)
            fd_close(fd);
    }
}

/* Returns whether there was any. */
static bool pass_output(struct execution *run, int stream)
{
    static char chunk[NODE_EXEC_CHUNK];
    int fd = run->command.streams[stream];
    ssize_t count = read(fd, chunk, sizeof chunk);
    if (count > 0)
        wire_put(run->client, NODE_EXEC_OUTPUT, stream, chunk, (size_t)count);
    else if (count == 0 || errno != EAGAIN)
        run->command.streams[stream] = -1; /* left open, since closing a terminal would hang up the command */
    return count > 0;
}

static int carry_until_exit(struct execution *run, struct err *e)
{
    const int *streams = run->command.streams;
    while (handle_frames(run, e) == 0) {
        pass_input(run);
        if (wire_flush(run->client, e) < 0)
            break;
        bool room = run->client->out.size < NODE_EXEC_CHUNK;
        struct pollfd watched[] = {
            {.fd = run->input.size ? streams[STDIN_FILENO] : -1, .events = POLLOUT},
            {.fd = room ? streams[STDOUT_FILENO] : -1, .events = POLLIN},
            {.fd = room ? streams[STDERR_FILENO] : -1, .events = POLLIN},
            {.fd = run->client->fd, .events = wire_events(run->client)},
            {.fd = run->command.exited, .events = POLLIN},
        };
        const struct pollfd *client = &watched[3], *exited = &watched[4];
        if (poll(watched, COUNT_OF(watched), -1) < 0)
            return err_sys(e, "poll");
        if (exited->revents)
            return 0;
        if (watched[STDIN_FILENO].revents & POLLHUP)
            run->command.streams[STDIN_FILENO] = -1;
        for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
            if (watched[stream].revents)
                pass_output(run, stream);
        if ((client->revents & ~POLLOUT) && wire_fill(run->client, e) < 0)
            break;
    }
    return -1;
}

static void hang_up(const struct command *command)
{
    killpg(command->pid, SIGHUP);
    poll(&(struct pollfd){.fd = command->exited, .events = POLLIN}, 1, HANG_UP_GRACE_MS);
    killpg(command->pid, SIGKILL);
    command_reap(command);
}

int serve_exec(struct wire *client, struct err *e)
{
    struct execution run = {.client = client};
    if (read_request(client, &run.request, e) < 0 || command_start(&run.request, &run.command, e) < 0)
        return -1;
    if (carry_until_exit(&run, e) < 0) {
        hang_up(&run.command);
        return -1;
    }
    /* Only what is there already: a process left in the background may keep the streams open for ever. */
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        for (int reads = 0; reads < LEFTOVER_READS_MAX && pass_output(&run, stream);)
            reads++;
    wire_put_number(client, NODE_EXEC_EXIT, 0, command_reap(&run.command));
    return wire_drain(client, -1, e);
}
