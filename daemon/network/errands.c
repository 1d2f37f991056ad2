/* The requests to zone-net that a thread makes, and waits for. */
#include "daemon/migration/migration.h"
#include "daemon/network/network.h"
#include "daemon/warden-link.h"
#include "lib/framed-wait.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/socket.h"

enum {
    RELEASE_TRIES = 150,       /* CALL_RETRY_MS apart, while zone-net is down */
    RELEASE_WAIT_MS = 1800000, /* zone-net gives each plugin a shorter deadline */
    BRIEF_WAIT_MS = 30000,
};

static Hedge__Net__Empty nothing = HEDGE__NET__EMPTY__INIT;

static Hedge__Net__Answer *ask(const struct zoned *zoned, const Hedge__Net__Request *request, int timeout_ms,
                               struct err *e)
{
    scoped_free char *path = xasprintf("%s/" ZONE_NET_SOCKET, zoned->settings->runtime_directory);
    scoped(framed_close) struct framed framed = framed_make(socket_connect(path, e), ZONE_NET_MESSAGE_MAX);
    if (framed.fd < 0 || framed_send_wait(&framed, request, timeout_ms, e) < 0)
        return NULL;
    return framed_receive_wait(&framed, &hedge__net__answer__descriptor, timeout_ms, e);
}

/* Likewise, but a failure is no answer. */
static Hedge__Net__Answer *demand(const struct zoned *zoned, const Hedge__Net__Request *request,
                                  int timeout_ms, struct err *e)
{
    scoped_message Hedge__Net__Answer *answer = ask(zoned, request, timeout_ms, e);
    if (answer && answer->kind_case != NET_ANSWER(FAILURE))
        return pointer_take(answer);
    if (answer)
        err_record(e, answer->failure->code, "%s", answer->failure->text);
    err_prepend(e, "zone-net");
    return NULL;
}

int network_get_address(const struct zoned *zoned, char *zone, Hedge__V1__KeptAddress **address,
                        struct err *e)
{
    scoped_message Hedge__Net__Answer *answer =
        demand(zoned, net_request(GET_ADDRESS, .get_address = &nothing, .zone = zone), BRIEF_WAIT_MS, e);
    *address = answer && answer->kind_case == NET_ANSWER(ADDRESS) ? message_copy(answer->address) : NULL;
    return answer ? 0 : -1;
}

Hedge__Net__Answer *network_get_flows(const struct zoned *zoned, char *zone, struct err *e)
{
    return demand(zoned, net_request(GET_FLOWS, .get_flows = &nothing, .zone = zone), BRIEF_WAIT_MS, e);
}

int network_put_flows(const struct zoned *zoned, char *zone, ProtobufCBinaryData flows, struct err *e)
{
    scoped_message Hedge__Net__Answer *answer =
        demand(zoned, net_request(PUT_FLOWS, .put_flows = flows, .zone = zone), BRIEF_WAIT_MS, e);
    return answer ? 0 : -1;
}

static bool exists(const char *directory, const char *kind, const char *zone)
{
    scoped_free char *path = xasprintf("%s/%s/%s", directory, kind, zone);
    return access(path, F_OK) == 0 || errno != ENOENT;
}

int network_release_loan(const struct zoned *zoned, char *zone, struct err *e)
{
    if (!exists(zoned->settings->state_directory, ZONE_NET_LOANS, zone))
        return 0;
    scoped_message Hedge__Net__Answer *answer =
        demand(zoned, net_request(RELEASE, .release = &nothing, .zone = zone), RELEASE_WAIT_MS, e);
    return answer ? 1 : -1;
}

static bool has_record(const struct zone *zone)
{
    const struct settings *settings = zone->zoned->settings;
    return zone->info->dialling ? exists(settings->runtime_directory, FILTER_RECORDS, zone->info->id)
                                : exists(settings->state_directory, ZONE_NET_RECORDS, zone->info->id);
}

static int remove_network(const struct zone *zone, struct err *e)
{
    Hedge__Net__Removal removal = HEDGE__NET__REMOVAL__INIT;
    removal.lends_address = zone->info->address_is_elsewhere && !zone->info->kept_address;
    for (int tries = 1;; tries++) {
        scoped_message Hedge__Net__Answer *answer = ask(
            zone->zoned, net_request(REMOVE, .remove = &removal, .zone = zone->info->id), RELEASE_WAIT_MS, e);
        if (answer && answer->kind_case == NET_ANSWER(FAILURE))
            return err_set(e, answer->failure->code, "remove the network: %s", answer->failure->text);
        /* A zone-net that is down has made nothing that it has no record of. */
        if (answer || !has_record(zone))
            return 0;
        if (tries == RELEASE_TRIES || e->code == ETIMEDOUT)
            return err_wrap(e, "remove the network: zone-net");
        usleep(CALL_RETRY_MS * 1000);
    }
}

/* A node that is down must not keep zones elsewhere from stopping. */
static int give_address_back(const struct zone *zone, struct err *e)
{
    const Hedge__V1__KeptAddress *kept = zone->info->kept_address;
    int released = network_release_loan(zone->zoned, zone->info->id, e);
    if (released == 0 && kept && migration_return_address(zone->zoned, kept->home, zone->info->id, e) < 0)
        log_warning("zone %s (%s) has ended, but its address stays taken on %s: %s", zone->info->name,
                    zone->info->id, kept->home, e->text);
    return MIN(released, 0);
}

int network_release(const struct zone *zone, struct err *e)
{
    /* Of a zone whose own record was lost, only the id is known. */
    if (!zone_policy(zone) && !has_record(zone))
        return 0;
    if (remove_network(zone, e) < 0)
        return -1;
    return zone->info->network && !zone->info->address_is_elsewhere ? give_address_back(zone, e) : 0;
}
