/* The root zone's end of the link to `zonectl node`: serves connections, forwards ports and keeps the clock.
 */
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <time.h>

#include "lib/file.h"
#include "lib/log.h"
#include "lib/socket.h"
#include "lib/text.h"
#include "lib/units.h"
#include "tools/node/agent/services.h"
#include "tools/node/link/loopback.h"
#include "tools/node/link/mux.h"
#include "tools/node/link/protocol.h"

enum { CLOCK_CHECK_S = 20, CLOCK_TOLERANCE_MS = 50, PORT_WAIT_S = 60 };

static int open_port_once(void)
{
    glob_t names;
    int fd = -1;
    if (glob("/sys/class/virtio-ports/*/name", 0, NULL, &names) != 0)
        return -1;
    for (size_t i = 0; i < names.gl_pathc && fd < 0; i++) {
        struct err ignored = {0};
        scoped_free char *name = file_read(AT_FDCWD, names.gl_pathv[i], 256, NULL, &ignored);
        if (!name || !text_equal(name, NODE_PORT_NAME "\n"))
            continue;
        *strrchr(names.gl_pathv[i], '/') = '\0';
        scoped_free char *device = xasprintf("/dev%s", strrchr(names.gl_pathv[i], '/'));
        fd = open(device, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    }
    globfree(&names);
    return fd;
}

/* The port appears, gets its name and is connected in three steps, some time after its module has loaded. */
static int open_port(struct err *e)
{
    scoped_fd int fd = -1;
    for (uint64_t start = monotonic_ns(); monotonic_ns() - start < PORT_WAIT_S * NS_PER_S; usleep(20000)) {
        if (fd < 0)
            fd = open_port_once();
        struct pollfd port = {.fd = fd};
        if (fd >= 0 && poll(&port, 1, 0) == 0)
            return fd_take(&fd);
    }
    return err_set(e, ENODEV, "no connected virtio port is named " NODE_PORT_NAME);
}

static int spawn(int (*serve)(struct wire *, struct err *))
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    pid_t child = fork();
    if (child == 0) {
        struct err e = {0};
        struct wire client = {.fd = ends[1]};
        close_range(STDERR_FILENO + 1, client.fd - 1, 0);
        close_range(client.fd + 1, ~0U, 0);
        signal(SIGCHLD, SIG_DFL);
        /* The agent is exempt from the OOM killer; what it starts is not. */
        if (file_write_text(AT_FDCWD, "/proc/self/oom_score_adj", "0", &e) < 0 || serve(&client, &e) < 0)
            if (e.code != ECONNRESET)
                log_warning("%s", e.text);
        _exit(0);
    }
    close(ends[1]);
    if (child < 0)
        fd_close(&ends[0]);
    return ends[0];
}

static int connect_service(void *context, uint32_t service)
{
    (void)context;
    switch (service) {
    case NODE_SERVICE_API:
        return socket_connect("/run/hedge/zoned.sock", &(struct err){0});
    case NODE_SERVICE_EXEC:
        return spawn(serve_exec);
    case NODE_SERVICE_SYNC:
        return spawn(serve_sync);
    case NODE_SERVICE_CRI:
        return socket_connect("/run/hedge/cri.sock", &(struct err){0});
    case NODE_SERVICE_ORCHESTRATOR:
        return socket_connect("/run/hedge/orchestrator.sock", &(struct err){0});
    case NODE_SERVICE_TUNNEL:
        return spawn(serve_tunnel);
    default:
        return -1;
    }
}

/* An emulated clock drifts, and stands still while the machine sleeps. */
static void correct_clock(void *context, const struct wire_frame *frame)
{
    (void)context;
    struct err ignored = {0};
    struct node_clock_note note;
    if (wire_unpack(frame, &note, sizeof note, &ignored) < 0)
        return;
    /* The true time lies between the relay's reading and that plus the round trip. */
    uint64_t round_trip = monotonic_ns() - note.asked_monotonic_ns, now = realtime_ns();
    uint64_t tolerance = CLOCK_TOLERANCE_MS * NS_PER_MS;
    if (now + tolerance >= note.realtime_ns && now <= note.realtime_ns + round_trip + tolerance)
        return;
    uint64_t right = note.realtime_ns + round_trip / 2;
    if (clock_settime(CLOCK_REALTIME, &(struct timespec){right / NS_PER_S, right % NS_PER_S}) < 0)
        log_warning("set the clock: %s", strerror(errno));
}

static void ask_time(struct mux *mux, int timer)
{
    uint64_t expirations;
    struct node_clock_note note = {.asked_monotonic_ns = monotonic_ns()};
    if (read(timer, &expirations, sizeof expirations) > 0)
        mux_send_note(mux, &note, sizeof note);
}

static int start_clock_timer(struct err *e)
{
    scoped_fd int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    struct itimerspec schedule = {.it_value.tv_nsec = 1, .it_interval.tv_sec = CLOCK_CHECK_S};
    if (timer < 0 || timerfd_settime(timer, 0, &schedule, NULL) < 0)
        return err_sys(e, "start a timer");
    return fd_take(&timer);
}

/* Returns how many ports are forwarded. */
static int listen_on_forwards(struct pollfd *listeners, uint64_t *ports, struct err *e)
{
    const char *setting = getenv(NODE_FORWARD_VARIABLE);
    scoped_free char *list = xstrdup(setting ? setting : "");
    int count = 0;
    for (char *rest = list, *word; count < NODE_FORWARDS_MAX && (word = strtok_r(rest, ":", &rest));
         count++) {
        if (number_parse(word, 1, UINT16_MAX, &ports[count], e) < 0)
            return err_wrap(e, NODE_FORWARD_VARIABLE);
        listeners[count] = (struct pollfd){.fd = loopback_listen(ports[count]), .events = POLLIN};
        if (listeners[count].fd < 0)
            return err_sys(e, "listen on port %s", word);
    }
    return count;
}

static int run(struct err *e)
{
    struct pollfd watched[2 + NODE_FORWARDS_MAX], *timer = watched, *listeners = watched + 1;
    uint64_t services[1 + NODE_FORWARDS_MAX] = {NODE_OUTSIDE_SERVICE};
    int link, forwards = listen_on_forwards(listeners + 1, services + 1, e);
    if (forwards < 0)
        return -1;
    listeners[0] = (struct pollfd){.fd = socket_listen("/run/hedge-node/outside.sock", e), .events = POLLIN};
    if (listeners[0].fd < 0 || (link = open_port(e)) < 0)
        return -1;
    *timer = (struct pollfd){.fd = start_clock_timer(e), .events = POLLIN};
    if (timer->fd < 0)
        return -1;

    struct mux *mux = mux_new(link, MUX_INSIDE, (struct mux_handlers){connect_service, correct_clock, NULL});
    while (mux_step(mux, watched, 2 + forwards, -1, e) == 0) {
        if (timer->revents)
            ask_time(mux, timer->fd);
        for (int i = 0; i < 1 + forwards; i++)
            if (listeners[i].revents)
                mux_accept(mux, listeners[i].fd, services[i]);
    }
    mux_free(mux);
    return err_wrap(e, "link to zonectl");
}

int main(void)
{
    struct err e = {0};
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    run(&e);
    log_error("%s", e.text);
    return 1;
}
