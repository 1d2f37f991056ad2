#include <malloc.h>

#include "lib/file.h"
#include "lib/log.h"
#include "lib/service-reports.h"
#include "lib/service.h"
#include "lib/text.h"
#include "orchestrator/api.h"
#include "orchestrator/drivers/keepers.h"
#include "orchestrator/gpus/gpus.h"
#include "orchestrator/health.h"
#include "orchestrator/http.h"
#include "orchestrator/orchestrator.h"
#include "orchestrator/prepare.h"

const struct settings *_Atomic current_settings;

static int start(sd_event *loop, const struct settings *settings, struct err *e)
{
    current_settings = settings;
    scoped_free char *own = xasprintf("%s/orchestrator", settings->runtime_directory);
    scoped_free char *path = xasprintf("%s/" ORCHESTRATOR_SOCKET, settings->runtime_directory);
    struct mailbox *mailbox = mailbox_new(loop, e);
    if (!mailbox || dir_make(settings->runtime_directory, 0755, e) < 0 || dir_make(own, 0700, e) < 0 ||
        service_lock(own, e) < 0)
        return -1;
    struct rpc_server *server = rpc_server_new(loop);
    api_serve(server, mailbox);
    service_serve_reports(server, NULL);
    if (gpus_start(loop, mailbox, e) < 0 || rpc_server_listen(server, path, e) < 0)
        return -1;
    /* The daemons are watched all the same. */
    if (http_listen(settings->metrics.listen, e) < 0)
        service_note_configuration_problem(e);
    return health_start(e) < 0 ? -1 : keepers_start(settings, e);
}

static int reload(const struct settings *settings, struct err *e)
{
    if (http_listen(settings->metrics.listen, e) < 0)
        return -1;
    current_settings = settings;
    gpus_review();
    return keepers_review(settings, e);
}

int main(int argc, char **argv)
{
    static const struct service service = {
        "zone-orchestrator",
        "Watches Hedge's daemons, driver zones and GPUs, and serves the metrics. With --prepare alone, it readies the node and ends.",
        start, reload};
    mallopt(M_ARENA_MAX, 1);
    if (argc != 2 || !text_equal(argv[1], "--prepare"))
        return service_main(&service, argc, argv);
    struct err e;
    if (prepare_node(&e) == 0)
        return EXIT_SUCCESS;
    log_error("%s", e.text);
    return EXIT_FAILURE;
}
