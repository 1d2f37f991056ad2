#include "tools/node/relay.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/file.h"
#include "lib/socket.h"
#include "lib/units.h"
#include "tools/node/link/loopback.h"
#include "tools/node/link/mux.h"

enum { REPORT_FD = 3, STOP_DEADLINE_MS = 20000 };

static const char *const socket_names[NODE_SERVICES] = {
    [NODE_SERVICE_API] = NODE_API_SOCKET,       [NODE_SERVICE_EXEC] = NODE_EXEC_SOCKET,
    [NODE_SERVICE_SYNC] = NODE_SYNC_SOCKET,     [NODE_SERVICE_CRI] = NODE_CRI_SOCKET,
    [NODE_SERVICE_TUNNEL] = NODE_TUNNEL_SOCKET, [NODE_SERVICE_ORCHESTRATOR] = NODE_ORCHESTRATOR_SOCKET,
};

struct relay {
    const struct node_machine *machine;
    struct mux *mux;
    pid_t qemu;
    struct pollfd watched[NODE_SERVICES + 1]; /* the listeners, then the signals */
};

static int connect_outside(void)
{
    struct err ignored = {0};
    uint64_t port;
    scoped_free char *text = file_read(AT_FDCWD, NODE_OUTSIDE_PORT, sizeof "65535\r\n", NULL, &ignored);
    if (!text)
        return -1;
    text[strcspn(text, "\r\n")] = '\0';
    return number_parse(text, 1, UINT16_MAX, &port, &ignored) < 0 ? -1 : loopback_connect(port);
}

static int connect_forward(void *context, uint32_t port)
{
    const struct relay *relay = context;
    if (port == NODE_OUTSIDE_SERVICE)
        return connect_outside();
    return node_machine_forwards(relay->machine, port) ? loopback_connect(port) : -1;
}

static void tell_time(void *context, const struct wire_frame *frame)
{
    const struct relay *relay = context;
    struct err ignored = {0};
    struct node_clock_note note;
    if (wire_unpack(frame, &note, sizeof note, &ignored) < 0)
        return;
    note.realtime_ns = realtime_ns();
    mux_send_note(relay->mux, &note, sizeof note);
}

/* Keeps nothing of the caller's: no terminal, no stream, no directory. */
static int detach(const struct node *node, struct err *e)
{
    struct rlimit files;
    setsid();
    umask(077);
    prctl(PR_SET_NAME, "hedge-node");
    closefrom(REPORT_FD + 1);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (chdir(node->directory) < 0)
        return err_sys(e, "enter %s", node->directory);
    scoped_fd int nothing = open("/dev/null", O_RDONLY);
    scoped_fd int log = open(NODE_MACHINE_LOG, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0600);
    if (nothing < 0 || log < 0 || dup2(nothing, STDIN_FILENO) < 0 || dup2(log, STDOUT_FILENO) < 0 ||
        dup2(log, STDERR_FILENO) < 0)
        return err_sys(e, "open " NODE_MACHINE_LOG);
    unlink(NODE_SERIAL_LOG);
    unlink(NODE_OUTSIDE_PORT);
    return 0;
}

static int listen_and_lock(struct relay *relay, struct err *e)
{
    for (size_t i = 0; i < NODE_SERVICES; i++) {
        relay->watched[i] = (struct pollfd){.fd = socket_listen(socket_names[i], e), .events = POLLIN};
        if (relay->watched[i].fd < 0)
            return -1;
    }
    int held_until_exit = open(NODE_RUNNING_LOCK, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (held_until_exit < 0 || fcntl(held_until_exit, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return err_sys(e, "lock " NODE_RUNNING_LOCK);
    return 0;
}

static int watch_signals(struct relay *relay, struct err *e)
{
    sigset_t stopping;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGTERM);
    sigaddset(&stopping, SIGINT);
    sigprocmask(SIG_SETMASK, &stopping, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    relay->watched[NODE_SERVICES] =
        (struct pollfd){.fd = signalfd(-1, &stopping, SFD_CLOEXEC), .events = POLLIN};
    return relay->watched[NODE_SERVICES].fd < 0 ? err_sys(e, "watch for signals") : 0;
}

static int start_qemu(struct relay *relay, struct err *e)
{
    int link[2];
    pid_t parent = getpid();
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, link) < 0 ||
        (relay->qemu = fork()) < 0)
        return err_sys(e, "start QEMU");
    if (relay->qemu == 0) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
            node_machine_exec(relay->machine, dup(link[1]), e);
        write_all(REPORT_FD, e, sizeof *e);
        _exit(1);
    }
    close(link[1]);
    relay->mux = mux_new(link[0], MUX_OUTSIDE, (struct mux_handlers){connect_forward, tell_time, relay});
    return 0;
}

static void serve(struct relay *relay)
{
    struct err e = {0};
    while (mux_step(relay->mux, relay->watched, COUNT_OF(relay->watched), -1, &e) == 0) {
        if (relay->watched[NODE_SERVICES].revents)
            return;
        for (int service = 0; service < NODE_SERVICES; service++)
            if (relay->watched[service].revents)
                mux_accept(relay->mux, relay->watched[service].fd, service);
    }
    if (e.code != ECONNRESET)
        fprintf(stderr, "link to the root zone: %s\n", e.text);
}

/* Writes a struct err to `report` if it cannot start, and otherwise just closes it. */
static _Noreturn void run_relay(const struct node *node, const struct node_machine *machine, int report)
{
    struct err e = {0};
    struct relay relay = {.machine = machine};
    dup2(report, REPORT_FD);
    fcntl(REPORT_FD, F_SETFD, FD_CLOEXEC);
    if (detach(node, &e) < 0 || watch_signals(&relay, &e) < 0 || listen_and_lock(&relay, &e) < 0 ||
        start_qemu(&relay, &e) < 0) {
        write_all(REPORT_FD, &e, sizeof e);
        _exit(1);
    }
    close(REPORT_FD);
    serve(&relay);

    /* QEMU holds back no write that it has reported as done, so this loses nothing. */
    kill(relay.qemu, SIGKILL);
    waitpid(relay.qemu, NULL, 0);
    for (size_t i = 0; i < NODE_SERVICES; i++)
        unlink(socket_names[i]);
    _exit(0);
}

static volatile sig_atomic_t unsettled_relay = -1;

static void abandon_start(int number)
{
    /* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c): both are plain system calls */
    pidfd_send_signal(unsettled_relay, SIGTERM, NULL, 0);
    if (unsettled_relay >= 0)
        node_relay_wait(unsettled_relay, STOP_DEADLINE_MS);
    /* NOLINTEND(bugprone-signal-handler,cert-sig30-c) */
    _exit(128 + number);
}

static void stop_if_interrupted(int relay)
{
    unsettled_relay = relay;
    signal(SIGTERM, abandon_start);
    if (signal(SIGINT, abandon_start) == SIG_IGN)
        signal(SIGINT, SIG_IGN);
}

void node_relay_settle(void)
{
    unsettled_relay = -1;
}

int node_relay_start(const struct node *node, const struct node_machine *machine, struct err *e)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(e, "make a pipe");
    scoped_fd int report = ends[0];
    pid_t child = fork();
    if (child == 0)
        run_relay(node, machine, ends[1]);
    fd_close(&ends[1]);
    scoped_fd int relay = child < 0 ? -1 : pidfd_open(child, 0);
    if (relay < 0)
        return err_sys(e, "start the relay");
    stop_if_interrupted(relay);
    if (read_full(report, e, sizeof *e) > 0) {
        node_relay_stop(relay);
        return -1;
    }
    return fd_take(&relay);
}

int node_relay_find(const struct node *node, struct err *e)
{
    pid_t pid = node_relay_pid(node, e);
    if (pid < 0)
        return -1;
    scoped_fd int relay = pid ? pidfd_open(pid, 0) : -1;
    int cause = errno;
    /* Asking again shows that the pid was still the relay's when we opened it. */
    if (pid == 0 || node_relay_pid(node, e) != pid)
        return err_set(e, ENOENT, "node %s is not up", node->name);
    return relay < 0 ? err_code(e, cause, "open process %d", pid) : fd_take(&relay);
}

bool node_relay_wait(int relay, int timeout_ms)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = relay, .events = POLLIN}, 1, timeout_ms)) > 0;
}

void node_relay_stop(int relay)
{
    node_relay_settle();
    pidfd_send_signal(relay, SIGTERM, NULL, 0);
    if (!node_relay_wait(relay, STOP_DEADLINE_MS)) {
        pidfd_send_signal(relay, SIGKILL, NULL, 0);
        node_relay_wait(relay, STOP_DEADLINE_MS);
    }
}
