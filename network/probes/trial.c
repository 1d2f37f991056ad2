#include "network/probes/trial.h"

#include <netdb.h>
#include <poll.h>

#include "lib/confine.h"
#include "lib/log.h"
#include "lib/message.h"
#include "network/filter/record.h"
#include "network/probes/confinement.h"
#include "network/probes/http.h"
#include "network/probes/tls.h"

enum { TRIAL_S = 30, REST_MAX = 64 * 1024, REST_WAIT_MS = 1000 };

static int connect_to(const char *address, uint32_t port, struct err *e)
{
    static const struct addrinfo numeric = {AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    scoped_free char *service = xasprintf("%u", port);
    struct addrinfo *peer = NULL;
    if (getaddrinfo(address, service, &numeric, &peer) != 0)
        return err_set(e, EINVAL, "%.60s has no port %u", address, port);
    scoped_fd int fd = socket(peer->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int result = fd < 0 || connect(fd, peer->ai_addr, peer->ai_addrlen) < 0
                     ? err_sys(e, "try its probe of port %u", port)
                     : fd_take(&fd);
    freeaddrinfo(peer);
    return result;
}

/* Or the connection's last packets could wake the zone. */
static void await_end(int socket)
{
    uint8_t rest[4096];
    ssize_t count = 1;
    for (ssize_t total = 0; count > 0 && total < REST_MAX; total += count)
        count = poll(&(struct pollfd){socket, POLLIN, 0}, 1, REST_WAIT_MS) > 0
                    ? read(socket, rest, sizeof rest)
                    : 0;
}

/* Where a redirection leads is not tried. */
static bool passes(int socket, const Hedge__Net__HttpsProbe *probe)
{
    uint8_t status[HTTP_STATUS_SIZE];
    size_t size = tls_ask(socket, probe->request.data, probe->request.len, status, sizeof status);
    await_end(socket);
    return http_has_status(status, size, '2');
}

/* Returns 1 if all pass. */
static int run(const struct settings *settings, const char *zone, const Hedge__Net__Probes *probes,
               struct err *e)
{
    scoped_message Hedge__Net__Filter *filter = filter_record_read(settings, zone, e);
    if (!filter || confine_to_user((uid_t)settings->zones.first_uid, e) < 0)
        return -1;
    if (!filter->n_addresses || probes->n_https > HTTPS_PROBES_MAX)
        return err_set(e, EINVAL, "its probes cannot be tried");
    alarm(TRIAL_S);
    int sockets[HTTPS_PROBES_MAX] = {0};
    for (size_t i = 0; i < probes->n_https; i++) {
        sockets[i] = connect_to(filter->addresses[0], probes->https[i]->port, e);
        if (sockets[i] < 0)
            return e->code == ECONNREFUSED ? 0 : -1;
    }
    if (probes_confine_calls(e) < 0)
        return -1;
    for (size_t i = 0; i < probes->n_https; i++) {
        scoped_fd int socket = sockets[i];
        if (!passes(socket, probes->https[i]))
            return 0;
    }
    return 1;
}

int trial_prepare(const struct settings *settings, const char *zone, const Hedge__Net__Probes *probes,
                  int client, struct err *e)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(e, "make a socket");
    scoped_fd int ours = ends[0], theirs = ends[1];
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? err_sys(e, "start a process") : fd_take(&ours);
    close(client);
    fd_close(&ours);
    char byte = 0;
    int verdict = recv(theirs, &byte, 1, 0) == 1 ? run(settings, zone, probes, e) : 0;
    if (verdict > 0)
        send(theirs, &byte, 1, MSG_NOSIGNAL);
    else if (verdict < 0)
        log_warning("zone %.36s cannot fall asleep: %s", zone, e->text);
    _exit(EXIT_SUCCESS);
}
