#include "orchestrator/api.h"

#include <signal.h>

#include "lib/message.h"
#include "lib/text.h"
#include "orchestrator/metrics.h"
#include "orchestrator/orchestrator.h"

enum { RELOAD_TIMEOUT_MS = 30000 };

/* Each call waits for the daemons, and so has a thread. */
struct errand {
    struct rpc_call *call;
    void *answer;
};

static int list_services(void *job, struct err *e)
{
    (void)e;
    scoped(survey_free) struct survey survey = survey_take(current_settings, STATUS_TIMEOUT_MS);
    ((struct errand *)job)->answer = pointer_take(survey.list);
    return 0;
}

static int gather_metrics(void *job, struct err *e)
{
    (void)e;
    Hedge__V1__MetricsText metrics = HEDGE__V1__METRICS_TEXT__INIT;
    scoped_free char *text = metrics.text = metrics_gather(current_settings);
    ((struct errand *)job)->answer = message_copy(&metrics);
    return 0;
}

static int reload_daemon(enum daemon_index daemon, struct err *e)
{
    scoped_message Hedge__V1__DaemonReport *before =
        daemon_ask_report(current_settings, daemon, RELOAD_TIMEOUT_MS, e);
    if (!before)
        return e->code == ECONNREFUSED ? 0 : -1;
    if (before->pid == 0 || kill((pid_t)before->pid, SIGHUP) < 0)
        return err_sys(e, "signal it");
    scoped_message Hedge__V1__DaemonReport *after =
        daemon_ask_report(current_settings, daemon, RELOAD_TIMEOUT_MS, e);
    if (!after)
        return -1;
    return *after->configuration_problem ? err_set(e, EINVAL, "%s", after->configuration_problem) : 0;
}

/* We go first, so that a file that we reject reaches no other. */
static int reload_all(void *job, struct err *e)
{
    (void)job;
    if (reload_daemon(ZONE_ORCHESTRATOR, e) < 0)
        return err_wrap(e, "the settings stay as they were");
    int result = 0;
    for (enum daemon_index daemon = 0; daemon < ZONE_ORCHESTRATOR; daemon++) {
        struct err failure;
        if (reload_daemon(daemon, &failure) < 0)
            result = err_set(e, EIO, "%s keeps its old settings: %s", daemons[daemon].name, failure.text);
    }
    return result;
}

static void on_done(void *job, const struct err *failure)
{
    scoped_free struct errand *errand = job;
    if (failure)
        rpc_finish(errand->call, failure);
    else if (errand->answer)
        rpc_reply(errand->call, errand->answer);
    else
        rpc_reply_empty(errand->call);
    message_free(errand->answer);
}

static void on_call(struct rpc_call *call, const void *request, void *mailbox)
{
    (void)request;
    const char *method = rpc_call_method(call);
    mailbox_run(mailbox,
                text_equal(method, "Services")  ? list_services
                : text_equal(method, "Metrics") ? gather_metrics
                                                : reload_all,
                on_done, xmemdup(&(struct errand){.call = call}, sizeof(struct errand)));
}

void api_serve(struct rpc_server *server, struct mailbox *mailbox)
{
    static const struct rpc_method methods[] = {
        {"Services", on_call}, {"Metrics", on_call}, {"Reload", on_call}, {NULL, NULL}};
    rpc_server_add(server, &hedge__v1__node__descriptor, methods, mailbox);
}
