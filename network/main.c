/* zone-net gives each request a process of its own, which may block and may change its namespace. */
#include <signal.h>
#include <sys/wait.h>

#include "lib/file.h"
#include "lib/log.h"
#include "lib/service.h"
#include "lib/socket.h"
#include "network/namespace.h"
#include "network/request.h"
#include "network/zone-net.h"

enum { WORKERS_MAX = 512, CLIENT_FD = 3 };

static struct {
    const struct settings *settings;
    sd_event_source *listener;
    int workers;
} server;

/* Returns true in the new process, which has kept only `client`, as CLIENT_FD. */
static bool become_worker(int client)
{
    pid_t pid = fork();
    if (pid < 0)
        log_error("start a process: %m");
    if (pid > 0 && ++server.workers == WORKERS_MAX)
        sd_event_source_set_enabled(server.listener, SD_EVENT_OFF);
    if (pid != 0)
        return false;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    dup3(client, CLIENT_FD, O_CLOEXEC);
    closefrom(client < 0 ? CLIENT_FD : CLIENT_FD + 1);
    return true;
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *unused)
{
    (void)source, (void)events, (void)unused;
    scoped_fd int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (client >= 0 && become_worker(client)) {
        request_serve(server.settings, CLIENT_FD);
        _exit(EXIT_SUCCESS);
    }
    return 0;
}

static int on_workers_ended(sd_event_source *source, const struct signalfd_siginfo *signal, void *unused)
{
    (void)source, (void)signal, (void)unused;
    while (waitpid(-1, NULL, WNOHANG) > 0)
        if (server.workers-- == WORKERS_MAX)
            sd_event_source_set_enabled(server.listener, SD_EVENT_ON);
    return 0;
}

static int start(sd_event *loop, const struct settings *settings, struct err *e)
{
    server.settings = settings;
    scoped_free char *records = xasprintf("%s/" ZONE_NET_RECORDS, settings->state_directory);
    scoped_free char *path = xasprintf("%s/" ZONE_NET_SOCKET, settings->runtime_directory);
    if (dir_make(settings->runtime_directory, 0755, e) < 0 || dir_make(records, 0700, e) < 0 ||
        service_lock(records, e) < 0 || namespaces_prepare(e) < 0)
        return -1;
    int listener = socket_listen(path, e);
    if (listener < 0)
        return -1;
    int result = sd_event_add_io(loop, &server.listener, listener, EPOLLIN, on_connection, NULL);
    if (result < 0 || (result = sd_event_add_signal(loop, NULL, SIGCHLD, on_workers_ended, NULL)) < 0)
        return err_code(e, -result, "watch %s", path);
    if (become_worker(-1)) {
        request_sweep(settings);
        _exit(EXIT_SUCCESS);
    }
    return 0;
}

int main(int argc, char **argv)
{
    static const struct service service = {
        .name = "zone-net",
        .purpose = "Runs the node's CNI plugins for zones, and joins each zone to the result.",
        .start = start,
    };
    return service_main(&service, argc, argv);
}
