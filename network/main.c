/* zone-net gives each request about a zone a process of its own, which may block and may change its
 * namespace. */
#include <signal.h>
#include <sys/queue.h>
#include <sys/wait.h>

#include "lib/file.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/service.h"
#include "lib/socket.h"
#include "lib/timer.h"
#include "network/dial.h"
#include "network/filter/maps.h"
#include "network/filter/node-addresses.h"
#include "network/flows/serve.h"
#include "network/namespace.h"
#include "network/request.h"
#include "network/view.h"
#include "network/zone-net.h"

enum { WORKERS_MAX = 512, CLIENT_FD = 3 };

struct worker {
    LIST_ENTRY(worker) siblings;
    pid_t pid;
    bool is_outdated; /* the settings have changed since it began */
};

static struct {
    struct settings settings;
    sd_event_source *listener;
    LIST_HEAD(, worker) running;
    int workers; /* with the clients that may need one */
} server;

/* One whose request has not arrived yet. */
struct client {
    struct framed socket;
    sd_event_source *source;
    struct timer *deadline;
};

static void count_workers(int change)
{
    server.workers += change;
    sd_event_source_set_enabled(server.listener, server.workers < WORKERS_MAX ? SD_EVENT_ON : SD_EVENT_OFF);
}

/* Returns true in the new process, which has kept only `client`, as CLIENT_FD. */
static bool become_worker(int client)
{
    pid_t pid = fork();
    if (pid < 0)
        log_error("start a process: %m");
    if (pid > 0) {
        struct worker *worker = xmemdup(&(struct worker){.pid = pid}, sizeof *worker);
        LIST_INSERT_HEAD(&server.running, worker, siblings);
        count_workers(1);
    }
    if (pid != 0)
        return false;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    dup3(client, CLIENT_FD, O_CLOEXEC);
    closefrom(client < 0 ? CLIENT_FD : CLIENT_FD + 1);
    return true;
}

static void client_free(void *owner)
{
    struct client *client = owner;
    sd_event_source_disable_unref(client->source);
    timer_cancel(&client->deadline);
    framed_close(&client->socket);
    free(client);
    count_workers(-1);
}

/* The flow log is ours, so it is brought up to date before a process is given a copy or changes a zone. */
static void dispatch(const Hedge__Net__Request *request, struct framed *client)
{
    if (request->kind_case == NET_REQUEST(FLOWS))
        flow_log_drain();
    else if (request->kind_case == NET_REQUEST(RULES))
        flow_log_note_change(request->zone);
    else if (request->kind_case == NET_REQUEST(REMOVE))
        flow_log_note_removal(request->zone);

    if (request->kind_case == NET_REQUEST(ALARMS) ||
        (request->kind_case == NET_REQUEST(FLOWS) && request->flows->follow)) {
        flows_follow(request, fd_take(&client->fd));
    } else if (request->kind_case == NET_REQUEST(DIAL_REPORT)) {
        flow_log_take_dial_report(request->dial_report);
    } else if (request_is_quick(request)) {
        request_serve(&server.settings, request, client);
    } else if (become_worker(client->fd)) {
        client->fd = CLIENT_FD;
        /* These may last for days, so they leave our count of workers. zoned limits them for each zone. */
        bool lasts = request->kind_case == NET_REQUEST(DIAL) || request->kind_case == NET_REQUEST(STAND_IN) ||
                     request->kind_case == NET_REQUEST(SILENCE_MS);
        if (!lasts || fork() == 0)
            (request->kind_case == NET_REQUEST(DIAL) ? dial_serve : request_serve)(&server.settings, request,
                                                                                   client);
        _exit(EXIT_SUCCESS);
    }
}

static int on_request(sd_event_source *source, int fd, uint32_t events, void *owner)
{
    (void)source, (void)fd, (void)events;
    struct client *client = owner;
    struct err ignored; /* a client that asks for nothing needs no answer */
    scoped_message Hedge__Net__Request *request = NULL;
    if (framed_receive(&client->socket, &hedge__net__request__descriptor, (ProtobufCMessage **)&request,
                       &ignored) == 0)
        return 0;
    client->source = sd_event_source_disable_unref(client->source);
    if (request)
        dispatch(request, &client->socket);
    client_free(client);
    return 0;
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *unused)
{
    (void)events, (void)unused;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return 0;
    sd_event *loop = sd_event_source_get_event(source);
    struct client *client = xcalloc(1, sizeof *client);
    client->socket = framed_make(fd, ZONE_NET_MESSAGE_MAX);
    count_workers(1);
    timer_set(&client->deadline, loop, CLIENT_WAIT_MS, client_free, client);
    if (sd_event_add_io(loop, &client->source, fd, EPOLLIN, on_request, client) < 0)
        client_free(client);
    return 0;
}

static void sweep(void)
{
    if (become_worker(-1)) {
        request_sweep(&server.settings);
        _exit(EXIT_SUCCESS);
    }
}

/* Returns whether it may have left a filter with the old settings. */
static bool forget_worker(pid_t pid)
{
    scoped_free struct worker *worker = NULL;
    LIST_FOREACH (worker, &server.running, siblings)
        if (worker->pid == pid) {
            LIST_REMOVE(worker, siblings);
            count_workers(-1);
            return worker->is_outdated;
        }
    return false;
}

static int on_workers_ended(sd_event_source *source, const struct signalfd_siginfo *signal, void *unused)
{
    (void)source, (void)signal, (void)unused;
    bool needs_sweep = false;
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
        needs_sweep |= forget_worker(pid);
    if (needs_sweep)
        sweep();
    return 0;
}

static int start(sd_event *loop, const struct settings *first, struct err *e)
{
    const struct settings *settings = &server.settings;
    server.settings = *first;
    scoped_free char *records = xasprintf("%s/" ZONE_NET_RECORDS, settings->state_directory);
    scoped_free char *filters = filter_record_path(settings, "");
    scoped_free char *path = xasprintf("%s/" ZONE_NET_SOCKET, settings->runtime_directory);
    if (dir_make(settings->runtime_directory, 0755, e) < 0 || dir_make(records, 0700, e) < 0 ||
        service_lock(records, e) < 0 || namespaces_prepare(e) < 0 || dir_make(filters, 0700, e) < 0 ||
        maps_prepare(settings, e) < 0 || view_protect_system(settings, e) < 0 ||
        node_addresses_follow(loop, settings, e) < 0 || flows_start(loop, settings, e) < 0)
        return -1;
    int listener = socket_listen(path, e);
    if (listener < 0)
        return -1;
    int result = sd_event_add_io(loop, &server.listener, listener, EPOLLIN, on_connection, NULL);
    if (result < 0 || (result = sd_event_add_signal(loop, NULL, SIGCHLD, on_workers_ended, NULL)) < 0)
        return err_code(e, -result, "watch %s", path);
    sweep();
    return 0;
}

static int reload(const struct settings *settings, struct err *e)
{
    (void)e;
    server.settings = *settings;
    struct worker *worker = NULL;
    LIST_FOREACH (worker, &server.running, siblings)
        worker->is_outdated = true;
    sweep();
    return 0;
}

int main(int argc, char **argv)
{
    static const struct service service = {
        .name = "zone-net",
        .purpose =
            "Runs the node's CNI plugins for zones, joins each zone to the result, and filters its packets.",
        .start = start,
        .reload = reload,
    };
    return service_main(&service, argc, argv);
}
