#include "daemon/device/devices.h"

#include "daemon/api/api.h"
#include "daemon/device/survey.h"
#include "lib/message.h"

struct listing {
    struct rpc_call *call;
    struct zoned *zoned;
    Hedge__V1__DeviceList *list;
};

static int survey(void *context, struct err *e)
{
    (void)e;
    ((struct listing *)context)->list = survey_devices();
    return 0;
}

static void on_surveyed(void *context, const struct err *failure)
{
    (void)failure;
    scoped_free struct listing *listing = context;
    scoped_message Hedge__V1__DeviceList *list = listing->list;
    devices_annotate(listing->zoned, list);
    rpc_reply(listing->call, list);
}

void api_devices(struct rpc_call *call, const void *request, void *service)
{
    (void)request;
    struct listing *listing = xmemdup(&(struct listing){.call = call, .zoned = service}, sizeof *listing);
    mailbox_run(listing->zoned->mailbox, survey, on_surveyed, listing);
}
