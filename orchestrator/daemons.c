#include "orchestrator/daemons.h"

#include "lib/framed-wait.h"
#include "lib/message.h"
#include "lib/rpc-client.h"
#include "lib/socket.h"
#include "network/zone-net.h"

const struct daemon daemons[DAEMON_COUNT] = {
    [ZONE_NET] = {"zone-net", ZONE_NET_SOCKET, {NULL}},
    [ZONED] = {"zoned", "zoned.sock", {"zones.db", "images/images.db"}},
    [ZONE_CRI] = {"zone-cri", "cri.sock", {"cri.db"}},
    [ZONE_ORCHESTRATOR] = {"zone-orchestrator", ORCHESTRATOR_SOCKET, {NULL}},
};

static char *socket_of(const struct settings *settings, enum daemon_index index)
{
    return xasprintf("%s/%s", settings->runtime_directory, daemons[index].socket);
}

static void *call(const char *path, const ProtobufCServiceDescriptor *service, const char *method,
                  const void *request, uint64_t timeout_ms, struct err *e)
{
    struct rpc_client *client = rpc_client_connect(path, e);
    if (!client)
        return NULL;
    scoped_stream struct rpc_stream *stream = rpc_stream_open(client, service, method, request, false);
    rpc_stream_set_timeout(stream, timeout_ms);
    void *answer = rpc_stream_result(stream, e);
    rpc_client_close(client);
    return answer;
}

Hedge__Net__Answer *daemon_ask_zone_net(const struct settings *settings, const Hedge__Net__Request *request,
                                        uint64_t timeout_ms, struct err *e)
{
    scoped_free char *path = socket_of(settings, ZONE_NET);
    scoped(framed_close) struct framed framed = framed_make(socket_connect(path, e), ZONE_NET_MESSAGE_MAX);
    if (framed.fd < 0 || framed_send_wait(&framed, request, (int)timeout_ms, e) < 0)
        return NULL;
    return framed_receive_wait(&framed, &hedge__net__answer__descriptor, (int)timeout_ms, e);
}

static Hedge__V1__DaemonReport *ask_zone_net(const struct settings *settings, uint64_t timeout_ms,
                                             struct err *e)
{
    Hedge__Net__Empty empty = HEDGE__NET__EMPTY__INIT;
    scoped_message Hedge__Net__Answer *answer =
        daemon_ask_zone_net(settings, net_request(REPORT, .report = &empty), timeout_ms, e);
    if (answer && answer->kind_case == NET_ANSWER(REPORT))
        return message_copy(answer->report);
    if (answer)
        err_record(e, EPROTO, "it gave no report");
    return NULL;
}

Hedge__V1__DaemonReport *daemon_ask_report(const struct settings *settings, enum daemon_index index,
                                           uint64_t timeout_ms, struct err *e)
{
    scoped_free char *path = socket_of(settings, index);
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    Hedge__V1__DaemonReport *report =
        index == ZONE_NET ? ask_zone_net(settings, timeout_ms, e)
                          : call(path, &hedge__v1__daemon__descriptor, "Report", &empty, timeout_ms, e);
    /* The first is a full queue of connections that it has not taken. */
    if (!report && (e->code == EAGAIN || e->code == ETIMEDOUT))
        err_record(e, ETIMEDOUT, "it does not answer");
    else if (!report && (e->code == ENOENT || e->code == ECONNREFUSED))
        err_record(e, ECONNREFUSED, "it is not running");
    return report;
}

struct rpc_client *daemon_connect_zoned(const struct settings *settings, struct err *e)
{
    scoped_free char *path = socket_of(settings, ZONED);
    return rpc_client_connect(path, e);
}

void *daemon_ask_zoned(const struct settings *settings, const char *method, const void *request,
                       uint64_t timeout_ms, struct err *e)
{
    scoped_free char *path = socket_of(settings, ZONED);
    return call(path, &hedge__v1__zones__descriptor, method, request, timeout_ms, e);
}

uint64_t daemon_patience_ms(const struct settings *settings)
{
    return 3 * settings->zones.start_timeout;
}

int daemon_remove_zone(const struct settings *settings, char *target, struct err *e)
{
    Hedge__V1__RemoveRequest request = HEDGE__V1__REMOVE_REQUEST__INIT;
    request.target = target, request.force = true;
    scoped_message void *done =
        daemon_ask_zoned(settings, "Remove", &request, daemon_patience_ms(settings), e);
    return done ? 0 : -1;
}
