#include "zone-driver/gpu/shares.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "lib/driver.h"
#include "lib/file.h"
#include "lib/gpu-share.h"
#include "lib/log.h"
#include "lib/socket.h"
#include "lib/text.h"
#include "lib/units.h"
#include "zone-driver/gpu/relay.h"
#include "zone-driver/gpu/server.h"
#include "zone-driver/tcp.h"

enum { GREETING_WAIT_S = 10 };

static struct share {
    uint8_t user[sizeof((struct gpu_greeting *)0)->zone];
    pid_t server;
    pid_t relays[2 * GPU_CONNECTIONS_MAX]; /* zoned takes a new connection before we see the end of the old */
} shares[GPU_SHARES_MAX];

static void end_share(struct share *share)
{
    if (share->server)
        kill(share->server, SIGKILL);
    for (size_t i = 0; i < COUNT_OF(share->relays); i++)
        if (share->relays[i])
            kill(share->relays[i], SIGKILL);
    *share = (struct share){0};
}

static void note_end(struct share *share, pid_t pid, int status)
{
    bool is_used = false;
    for (size_t i = 0; i < COUNT_OF(share->relays); i++) {
        share->relays[i] = share->relays[i] == pid ? 0 : share->relays[i];
        is_used |= share->relays[i] != 0;
    }
    if (share->server == pid) {
        log_warning("the server of share %td has ended with %s %d", share - shares,
                    WIFSIGNALED(status) ? "signal" : "code",
                    WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
        share->server = 0;
    }
    if (!is_used || !share->server)
        end_share(share);
}

static void reap(int signals)
{
    while (read(signals, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) > 0)
        continue;
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (size_t i = 0; i < COUNT_OF(shares); i++)
            note_end(&shares[i], pid, status);
}

static int take_connection(int listener, const struct server_terms *terms, struct err *e)
{
    scoped_fd int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct gpu_greeting greeting;
    struct timeval wait = {.tv_sec = GREETING_WAIT_S};
    if (client < 0 || setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof wait) < 0 ||
        socket_keep_alive(client) < 0)
        return err_sys(e, "take a connection");
    if (read_full(client, &greeting, sizeof greeting) != sizeof greeting || greeting.port >= GPU_PORTS)
        return err_set(e, EPROTO, "a connection has brought no greeting");
    if (greeting.share >= terms->shares)
        return err_set(e, ENOENT, "there is no share %u any more", greeting.share);
    struct share *share = &shares[greeting.share];
    if (memcmp(share->user, greeting.zone, sizeof share->user) != 0)
        end_share(share);
    memcpy(share->user, greeting.zone, sizeof share->user);
    size_t place = 0;
    while (place < COUNT_OF(share->relays) && share->relays[place])
        place++;
    if (place == COUNT_OF(share->relays))
        return err_set(e, EBUSY, "share %u has too many connections", greeting.share);
    pid_t server = share->server ?: server_start(terms, greeting.share, e);
    pid_t relay = server < 0 ? -1 : relay_start(client, server, GPU_FIRST_PORT + greeting.port, e);
    share->server = MAX(server, 0), share->relays[place] = MAX(relay, 0);
    if (relay < 0)
        end_share(share);
    return relay < 0 ? -1 : 0;
}

static int read_terms(char **arguments, struct server_terms *terms, struct err *e)
{
    uint64_t *numbers[] = {&terms->shares, &terms->quota, &terms->memory};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (number_parse(arguments[i] ?: "", 1, i ? UINT64_MAX : GPU_SHARES_MAX, numbers[i], e) < 0)
            return -1;
    terms->files = arguments + COUNT_OF(numbers);
    return 0;
}

int shares_serve(char **arguments, struct err *e)
{
    struct server_terms terms;
    if (read_terms(arguments, &terms, e) < 0 || servers_prepare(&terms, e) < 0)
        return -1;
    scoped_fd int listener = tcp_listen(GPU_FIRST_PORT, GPU_SHARES_MAX * GPU_CONNECTIONS_MAX, e);
    if (listener < 0)
        return -1;
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    scoped_fd int signals = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
    if (signals < 0)
        return err_sys(e, "watch the servers");
    puts(DRIVER_GPU);
    for (;;) {
        struct pollfd watched[] = {{signals, POLLIN, 0}, {listener, POLLIN, 0}};
        if (poll(watched, COUNT_OF(watched), -1) < 0 && errno != EINTR)
            return err_sys(e, "wait for connections");
        reap(signals);
        if (watched[1].revents && take_connection(listener, &terms, e) < 0)
            log_warning("%s", e->text);
    }
}
