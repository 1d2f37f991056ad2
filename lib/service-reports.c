#include "lib/service-reports.h"

#include "lib/service.h"

static int (*own_check)(struct err *e);

static void on_report(struct rpc_call *call, const void *request, void *service)
{
    (void)request, (void)service;
    struct err e;
    if (own_check && own_check(&e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    Hedge__V1__DaemonReport report = service_report();
    rpc_reply(call, &report);
}

void service_serve_reports(struct rpc_server *server, int (*check)(struct err *e))
{
    static const struct rpc_method methods[] = {{"Report", on_report}, {NULL, NULL}};
    own_check = check;
    rpc_server_add(server, &hedge__v1__daemon__descriptor, methods, NULL);
}
