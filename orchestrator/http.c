#include "orchestrator/http.h"

#include <microhttpd.h>
#include <pthread.h>

#include "lib/listen-address.h"
#include "lib/mailbox.h"
#include "lib/text-append.h"
#include "lib/text.h"
#include "orchestrator/health.h"
#include "orchestrator/metrics.h"
#include "orchestrator/orchestrator.h"

enum { CONNECTIONS_MAX = 32, IDLE_SECONDS = 30 };

static struct MHD_Daemon *server;
static char *listening_on;

/* Takes over `text`. */
static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status, char *text)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE);
    if (!response) {
        free(text);
        return MHD_NO;
    }
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static char *list_hung(void)
{
    char *text = NULL;
    for (enum daemon_index daemon = 0; daemon < DAEMON_COUNT; daemon++)
        if (health_is_hung(daemon))
            text_append(&text, "%s: it does not answer\n", daemons[daemon].name);
    return text;
}

static char *list_unready(void)
{
    char *text = NULL;
    scoped(survey_free) struct survey survey = survey_take(current_settings, SCRAPE_TIMEOUT_MS);
    for (size_t i = 0; i < DAEMON_COUNT; i++)
        if (!survey.list->services[i]->healthy)
            text_append(&text, "%s: %s\n", daemons[i].name, survey.list->services[i]->problem);
    return text;
}

static enum MHD_Result on_request(void *unused, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *body,
                                  size_t *body_size, void **state)
{
    (void)unused, (void)version, (void)body, (void)body_size, (void)state;
    if (!text_equal(method, MHD_HTTP_METHOD_GET) && !text_equal(method, MHD_HTTP_METHOD_HEAD))
        return reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED, xstrdup("only GET and HEAD are served\n"));
    if (!text_equal(path, "/metrics") && !text_equal(path, "/healthz") && !text_equal(path, "/readyz"))
        return reply(connection, MHD_HTTP_NOT_FOUND, xstrdup("there are /metrics, /healthz and /readyz\n"));
    if (text_equal(path, "/metrics")) {
        /* However many ask, the daemons get one scrape at a time. */
        static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        pthread_mutex_lock(&lock);
        char *text = metrics_gather(current_settings);
        pthread_mutex_unlock(&lock);
        return reply(connection, MHD_HTTP_OK, text);
    }
    char *problems = text_equal(path, "/healthz") ? list_hung() : list_unready();
    return reply(connection, problems ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK,
                 problems ?: xstrdup("ok\n"));
}

static int start(const char *setting, struct err *e)
{
    union listen_address address;
    if (text_equal(setting, NO_LISTENING))
        return 0;
    if (listen_address_parse(setting, &address, e) < 0)
        return -1;
    scoped_fd int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address.any, sizeof address) < 0 || listen(fd, CONNECTIONS_MAX) < 0)
        return err_sys(e, "metrics.listen: %s", setting);
    server = MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0,
                              NULL, NULL, on_request, NULL, MHD_OPTION_LISTEN_SOCKET, fd_take(&fd),
                              MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX, MHD_OPTION_CONNECTION_TIMEOUT,
                              IDLE_SECONDS, MHD_OPTION_END);
    return server ? 0 : err_set(e, EIO, "metrics.listen: the server for %s did not start", setting);
}

static void *stop_server(void *old)
{
    MHD_stop_daemon(old);
    return NULL;
}

/* Not here and now: that waits for the requests under way, which may be waiting for our own report. */
static void retire(void)
{
    struct MHD_Daemon *old = pointer_take(server);
    if (!old)
        return;
    scoped_fd int listener = MHD_quiesce_daemon(old);
    shutdown(listener, SHUT_RDWR); /* frees the port, even while the server's thread still polls it */
    if (thread_start(stop_server, old, &(struct err){0}) < 0)
        stop_server(old);
}

int http_listen(const char *setting, struct err *e)
{
    if (listening_on && text_equal(listening_on, setting))
        return 0;
    /* First, since the two addresses may overlap. */
    retire();
    if (start(setting, e) == 0) {
        free(listening_on);
        listening_on = xstrdup(setting);
        return 0;
    }
    if (listening_on && start(listening_on, &(struct err){0}) < 0)
        free(pointer_take(listening_on));
    return -1;
}
