#include "tools/zonectl/api.h"

#include "lib/text.h"
#include "lib/units.h"
#include "orchestrator/daemons.h"
#include "tools/node/node.h"
#include "tools/zonectl/output.h"

#define RUNTIME_DIRECTORY "/run/hedge"

enum { RECOVERY_SECONDS = 60, RETRY_FIRST_MS = 20, RETRY_MAX_MS = 500, PARALLEL_MAX = 64 };
enum { ORCHESTRATOR_TIMEOUT_MS = 120000 };

const char *api_node;
static struct rpc_client *shared;

static const char *setting(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value ? value : NULL;
}

const char *api_chosen_node(void)
{
    return api_node ?: setting("HEDGE_NODE");
}

static char *socket_path(struct err *e)
{
    const char *node = api_chosen_node(), *path = setting("HEDGE_SOCKET");
    if (node || (!path && access(RUNTIME_DIRECTORY, F_OK) < 0))
        return node_api_socket(node ?: "default", e);
    return xstrdup(path ?: RUNTIME_DIRECTORY "/zoned.sock");
}

struct rpc_client *api_dial(struct err *e)
{
    scoped_free char *path = socket_path(e);
    struct rpc_client *client = path ? rpc_client_connect(path, e) : NULL;
    if (!client)
        err_record(e, ECONNREFUSED, "%s%s", path ? "cannot reach zoned: " : "", e->text);
    return client;
}

struct rpc_stream *api_open(const ProtobufCServiceDescriptor *service, const char *method,
                            const void *request, bool more, struct err *e)
{
    if (!shared && !(shared = api_dial(e)))
        return NULL;
    return rpc_stream_open(shared, service, method, request, more);
}

void *api_call(const ProtobufCServiceDescriptor *service, const char *method, const void *request,
               struct err *e)
{
    scoped_stream struct rpc_stream *stream = api_open(service, method, request, false, e);
    return stream ? rpc_stream_result(stream, e) : NULL;
}

void *api_ask_orchestrator(const char *method, struct err *e)
{
    scoped_free char *zoned = socket_path(e);
    if (!zoned)
        return NULL;
    const char *name = strrchr(zoned, '/');
    scoped_free char *path = xasprintf("%.*s" ORCHESTRATOR_SOCKET, name ? (int)(name + 1 - zoned) : 0, zoned);
    struct rpc_client *client = rpc_client_connect(path, e);
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    scoped_stream struct rpc_stream *stream =
        client ? rpc_stream_open(client, &hedge__v1__node__descriptor, method, &empty, false) : NULL;
    if (stream)
        rpc_stream_set_timeout(stream, ORCHESTRATOR_TIMEOUT_MS);
    void *answer = stream ? rpc_stream_result(stream, e) : NULL;
    if (!answer && (!client || e->code == ENOTCONN || e->code == ETIMEDOUT))
        err_prepend(e, "cannot reach zone-orchestrator");
    rpc_client_close(client);
    return answer;
}

/* A node's socket accepts connections even while zoned is away, so only an answer proves anything. */
static bool zoned_answers(uint64_t patience_ms)
{
    struct err ignored;
    rpc_client_close(pointer_take(shared));
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    scoped_stream struct rpc_stream *stream = api_open(ZONES, "List", &empty, false, &ignored);
    if (!stream)
        return false;
    rpc_stream_set_timeout(stream, patience_ms);
    scoped_message void *list = rpc_stream_result(stream, &ignored);
    return list != NULL;
}

bool api_recover(struct err *e)
{
    if (e->code != ENOTCONN)
        return false;
    uint64_t deadline = monotonic_ns() + RECOVERY_SECONDS * NS_PER_S, now = 0;
    for (unsigned pause_ms = RETRY_FIRST_MS; (now = monotonic_ns()) < deadline;) {
        if (zoned_answers((deadline - now) / NS_PER_MS + 1))
            return true;
        usleep(pause_ms * 1000);
        pause_ms = MIN(2 * pause_ms, RETRY_MAX_MS);
    }
    err_record(e, ENOTCONN, "zoned went away and was not back within %d s", RECOVERY_SECONDS);
    return false;
}

Hedge__V1__Zone *api_get_zone(const char *target, struct err *e)
{
    Hedge__V1__Target request = HEDGE__V1__TARGET__INIT;
    request.target = (char *)target;
    return api_call(ZONES, "Get", &request, e);
}

int api_pin(const char *target, struct pinned *pinned, struct err *e)
{
    scoped_message Hedge__V1__Zone *zone = api_get_zone(target, e);
    if (!zone)
        return -1;
    const char *slash = strchr(target, '/');
    for (size_t i = 0; i < zone->n_containers; i++) {
        const Hedge__V1__Container *container = zone->containers[i];
        if (slash && !text_equal(slash + 1, container->name))
            continue;
        *pinned = (struct pinned){
            .target = xasprintf("%s/%s", zone->id, container->name),
            .exited = container->state == HEDGE__V1__CONTAINER__STATE__EXITED,
            .terminal = container->process && container->process->terminal,
            .open_input = container->process && container->process->open_input,
        };
        return 0;
    }
    return err_set(e, ENOENT, "no such container: %s", target);
}

void pinned_free(struct pinned *pinned)
{
    free(pinned->target);
}

static bool report_outcome(const struct each_target *each, struct rpc_stream *stream, const char *target)
{
    struct err e;
    scoped_message void *answer = rpc_stream_result(stream, &e);
    rpc_stream_free(stream);
    if (answer)
        say_line("%s", target);
    else
        complain("%s", e.text);
    return answer || (each->missing_is_fine && e.code == ENOENT);
}

int api_call_each(const struct each_target *each, char **targets, struct err *e)
{
    struct rpc_stream *streams[PARALLEL_MAX] = {0};
    size_t window = each->parallel ? PARALLEL_MAX : 1;
    bool all_worked = true;
    for (size_t opened = 0, ended = 0; targets[ended]; ended++) {
        for (; targets[opened] && opened < ended + window; opened++) {
            *each->target_field = targets[opened];
            if (!(streams[opened % window] = api_open(ZONES, each->method, each->request, false, e)))
                return -1;
        }
        all_worked &= report_outcome(each, streams[ended % window], targets[ended]);
    }
    return all_worked ? 0 : 1;
}

/* Moves the items of one repeated field to the end of another. */
#define move_items(to, from, field) \
    do { \
        (to)->field = xreallocarray((to)->field, (to)->n_##field + (from)->n_##field + 1, sizeof(void *)); \
        for (size_t i = 0; i < (from)->n_##field; i++) \
            (to)->field[(to)->n_##field++] = (from)->field[i]; \
        (from)->n_##field = 0; \
    } while (0)

Hedge__V1__FlowBatch *api_list_flows(const char *zone, struct err *e)
{
    Hedge__V1__FlowsRequest request = HEDGE__V1__FLOWS_REQUEST__INIT;
    request.zone = (char *)zone;
    scoped_stream struct rpc_stream *stream = api_open(ZONES, "Flows", &request, false, e);
    scoped_message Hedge__V1__FlowBatch *all =
        message_copy(&(Hedge__V1__FlowBatch)HEDGE__V1__FLOW_BATCH__INIT);
    while (stream) {
        scoped_message Hedge__V1__FlowBatch *batch = NULL;
        int received = rpc_stream_receive(stream, &batch, e);
        if (received <= 0)
            return received == 0 ? pointer_take(all) : NULL;
        move_items(all, batch, flows);
        move_items(all, batch, lost);
    }
    return NULL;
}
