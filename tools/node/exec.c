#include "tools/node/exec.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <termios.h>

#include "lib/text.h"
#include "tools/node/link/protocol.h"

/* The way out if the command ignores them, or the node hangs. */
enum { INTERRUPTS_TO_LEAVE = 3 };

struct attachment {
    struct wire wire;
    int signals;
    int interrupts;
    uint32_t credit; /* for input */
    bool input_ended;
    struct wire_frame output; /* what is left of the frame being written; the wire is not read meanwhile */
    size_t write_size[3];     /* by stream: how much a write takes without blocking */
    int exit_code;            /* -1 until it is known */
};

static void put_command(struct wire *wire, char *const *command)
{
    for (; *command; command++)
        wire_put(wire, NODE_EXEC_ARGUMENT, 0, *command, strlen(*command));
    wire_put(wire, NODE_EXEC_START, 0, NULL, 0);
}

static void put_terminal_size(struct wire *wire)
{
    struct winsize size = {.ws_row = 24, .ws_col = 80};
    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) < 0)
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    wire_put(wire, NODE_EXEC_RESIZE, 0, &size, sizeof size);
}

static int catch_signals(struct err *e)
{
    static const int passed_on[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++) {
        /* What nohup, or a shell's "&", made us ignore stays ignored. */
        struct sigaction action;
        if (sigaction(passed_on[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, passed_on[i]);
    }
    sigprocmask(SIG_BLOCK, &set, NULL);
    /* In the background, a read of the terminal then fails instead of stopping us. */
    signal(SIGTTIN, SIG_IGN);
    int fd = signalfd(-1, &set, SFD_CLOEXEC);
    return fd < 0 ? err_sys(e, "watch for signals") : fd;
}

static void pass_signal(struct attachment *a)
{
    struct signalfd_siginfo info;
    if (read(a->signals, &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_signo == SIGWINCH)
        put_terminal_size(&a->wire);
    else
        wire_put_number(&a->wire, NODE_EXEC_SIGNAL, 0, info.ssi_signo);
    if ((info.ssi_signo == SIGINT || info.ssi_signo == SIGTERM) && ++a->interrupts == INTERRUPTS_TO_LEAVE)
        a->exit_code = 128 + (int)info.ssi_signo;
}

static void pass_input(struct attachment *a)
{
    static char chunk[NODE_EXEC_CHUNK];
    ssize_t count = read(STDIN_FILENO, chunk, MIN(sizeof chunk, a->credit));
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    size_t size = count > 0 ? (size_t)count : 0;
    a->input_ended = size == 0;
    a->credit -= size;
    wire_put(&a->wire, NODE_EXEC_INPUT, 0, chunk, size);
}

/* Our streams are shared with other processes, so they cannot be made non-blocking. */
static size_t safe_write_size(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? NODE_EXEC_CHUNK : PIPE_BUF;
}

static int pass_output(struct attachment *a, struct err *e)
{
    struct wire_frame *output = &a->output;
    ssize_t count =
        write((int)output->channel, output->body, MIN(output->size, a->write_size[output->channel]));
    if (count < 0 && errno == EPIPE) {
        a->exit_code = 128 + SIGPIPE;
        return 0;
    }
    if (count < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : err_sys(e, "write the command's output");
    output->body += count;
    output->size -= (uint32_t)count;
    return 0;
}

/* Stops at the first output, which has to be written before anything after it counts. */
static int handle_frames(struct attachment *a, struct err *e)
{
    struct wire_frame frame;
    uint32_t number;
    int found = 0;
    while (a->output.size == 0 && (found = wire_next(&a->wire, &frame, e)) > 0) {
        if (frame.type == NODE_EXEC_OUTPUT &&
            (frame.channel == STDOUT_FILENO || frame.channel == STDERR_FILENO))
            a->output = frame;
        else if (wire_unpack(&frame, &number, sizeof number, e) < 0)
            return -1;
        else if (frame.type == NODE_EXEC_CREDIT)
            a->credit += number;
        else if (frame.type == NODE_EXEC_EXIT)
            a->exit_code = (uint8_t)number;
        else
            return err_set(e, EPROTO, "unexpected frame of type %u", frame.type);
    }
    return found < 0 ? -1 : 0;
}

static int step(struct attachment *a, struct err *e)
{
    /* A command may exit without reading its input. If the node is gone instead, the next read says so. */
    if (byte_queue_flush(&a->wire.out, a->wire.fd) < 0)
        byte_queue_clear(&a->wire.out);
    short events = wire_events(&a->wire) & (a->output.size ? POLLOUT : ~0);
    struct pollfd watched[] = {
        {.fd = a->signals, .events = POLLIN},
        {.fd = a->credit && !a->input_ended ? STDIN_FILENO : -1, .events = POLLIN},
        {.fd = a->output.size ? (int)a->output.channel : -1, .events = POLLOUT},
        {.fd = events ? a->wire.fd : -1, .events = events},
    };
    const struct pollfd *signals = &watched[0], *input = &watched[1], *output = &watched[2],
                        *wire = &watched[3];
    if (TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), -1)) < 0)
        return err_sys(e, "poll");
    if (signals->revents)
        pass_signal(a);
    if (input->revents)
        pass_input(a);
    if (output->revents && pass_output(a, e) < 0)
        return -1;
    if ((events & POLLIN) && (wire->revents & ~POLLOUT) && wire_fill(&a->wire, e) < 0)
        return err_wrap(e, "lost the node");
    return handle_frames(a, e);
}

int node_exec(const struct node *node, char *const *command, bool terminal, struct err *e)
{
    struct attachment a = {.credit = NODE_EXEC_WINDOW,
                           .write_size = {0, safe_write_size(STDOUT_FILENO), safe_write_size(STDERR_FILENO)},
                           .exit_code = -1};
    if ((a.signals = catch_signals(e)) < 0)
        return -1;
    a.wire.fd = node_connect(node, NODE_EXEC_SOCKET, e);
    if (terminal) {
        const char *type = getenv("TERM");
        type = type ? type : "xterm";
        wire_put(&a.wire, NODE_EXEC_TERMINAL, 0, type, strlen(type));
        put_terminal_size(&a.wire);
    }
    put_command(&a.wire, command);

    struct termios saved, raw;
    bool make_raw = terminal && tcgetattr(STDIN_FILENO, &saved) == 0;
    if (make_raw) {
        raw = saved;
        cfmakeraw(&raw);
        tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
    }
    while (a.wire.fd >= 0 && a.exit_code < 0 && step(&a, e) == 0)
        continue;
    if (make_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &saved);
    wire_close(&a.wire);
    close(a.signals);
    return a.exit_code;
}

int node_script_start(const struct node *node, const char *script, struct wire *wire, struct err *e)
{
    if ((wire->fd = node_connect(node, NODE_EXEC_SOCKET, e)) < 0)
        return -1;
    put_command(wire, (char *const[]){"sh", "-ec", (char *)script, NULL});
    wire_put(wire, NODE_EXEC_INPUT, 0, NULL, 0);
    return 0;
}

int node_script_finish(struct wire *wire, int timeout_ms, struct err *e)
{
    struct wire_frame frame;
    uint32_t code;
    while (wire_await(wire, &frame, timeout_ms, e) == 0) {
        if (frame.type == NODE_EXEC_OUTPUT)
            fwrite(frame.body, 1, frame.size, stderr);
        if (frame.type != NODE_EXEC_EXIT)
            continue;
        if (wire_unpack(&frame, &code, sizeof code, e) < 0)
            break;
        return code ? err_set(e, EIO, "failed with exit code %u", code) : 0;
    }
    return -1;
}
