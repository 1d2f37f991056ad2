#include "daemon/network/network.h"

#include "daemon/job.h"
#include "daemon/life.h"
#include "daemon/network/dialling.h"
#include "daemon/warden-link.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/netlink.h"
#include "lib/text.h"

enum {
    REJOIN_RETRY_MS = 5000,
};

/* The plugins run and the card is offered side by side. Then, again side by side, zone-net joins the card to
 * their result and the zone sets up its own end. */
struct zone_network {
    struct connection *request, *link_call;
    struct timer *retry;
    Hedge__Net__Added *added;
    bool joined, linked, complained;
};

static void retry_later(struct zone *zone)
{
    timer_set(&zone->network->retry, zone->zoned->loop, CALL_RETRY_MS, zone_on_timer, zone);
}

static void on_request_lost(void *owner)
{
    struct zone *zone = owner;
    connection_close(&zone->network->request);
    retry_later(zone);
}

static void note_mac(Hedge__V1__Zone *info, const Hedge__Net__Link *link)
{
    const struct rtattr *found = netlink_find(netlink_message(link->link), IFLA_ADDRESS);
    scoped_free char *text = netlink_format_mac(found ? RTA_DATA(found) : (const uint8_t[6]){0});
    message_set_text(&info->mac, text);
}

static void take_addresses(struct zone *zone)
{
    Hedge__Net__Added *added = zone->network->added;
    if (zone->info->n_addresses || !added->n_addresses)
        return;
    free(zone->info->addresses);
    zone->info->addresses = pointer_take(added->addresses);
    zone->info->n_addresses = added->n_addresses;
    added->n_addresses = 0;
}

static void on_answer(void *owner, const void *message)
{
    struct zone *zone = owner;
    struct zone_network *network = zone->network;
    const Hedge__Net__Answer *answer = message;
    connection_close(&network->request);
    zone_changed(zone);
    if (answer->kind_case == NET_ANSWER(ADDED) && zone->info->kept_address && !network->added) {
        network->added = message_copy(answer->added);
        network->linked = true;
        message_set_text(&zone->info->mac, zone->info->kept_address->mac);
        take_addresses(zone);
    } else if (answer->kind_case == NET_ANSWER(ADDED) && answer->added->link && !network->added) {
        network->added = message_copy(answer->added);
        note_mac(zone->info, network->added->link);
    } else if (answer->kind_case == NET_ANSWER(DONE) && network->added) {
        network->joined = true;
    } else {
        const Hedge__Net__Failure *failure =
            answer->kind_case == NET_ANSWER(FAILURE) ? answer->failure : NULL;
        struct err e;
        err_record(&e, failure ? failure->code : EPROTO, "set up the network: %s",
                   failure ? failure->text : "zone-net's answer makes no sense");
        /* A zone that wakes has too much to lose. zone-net has logged it. */
        bool is_moving = zone->info->sleep && zone->info->sleep->is_moving;
        if (zone->info->n_addresses || (is_moving && (network->added || !zone->info->migration)))
            timer_set(&network->retry, zone->zoned->loop, REJOIN_RETRY_MS, zone_on_timer, zone);
        else
            zone_fail(zone, &e);
    }
}

static void ask_zone_net(struct zone *zone)
{
    static const struct connection_observer observer = {.received = on_answer, .lost = on_request_lost};
    struct zone_network *network = zone->network;
    struct xen_interface_name interface = xen_interface_name(zone->info->domain ?: zone->move.built.id);
    Hedge__Net__Request request = HEDGE__NET__REQUEST__INIT;
    request.zone = zone->info->id;
    request.kind_case = network->added ? NET_REQUEST(JOIN) : NET_REQUEST(ADD);
    if (network->added)
        request.join = interface.text;
    else
        request.add = zone->info->network;
    request.name = zone->info->name;
    request.kept = zone->info->kept_address;
    request.resolvers = network->added ? NULL : network_list_resolvers(zone, &request.n_resolvers);
    struct err e;
    network->request = network_ask(zone->zoned, &request, &observer, zone, &e);
    while (request.n_resolvers)
        free(request.resolvers[--request.n_resolvers]);
    free(request.resolvers);
    if (network->request)
        return;
    if (!network->complained)
        log_warning("zone %s waits for zone-net: %s", zone->info->name, e.text);
    network->complained = true;
    retry_later(zone);
}

static void on_link_lost(void *owner)
{
    struct zone *zone = owner;
    connection_close(&zone->network->link_call);
    retry_later(zone);
}

static void on_linked(void *owner, const void *message)
{
    struct zone *zone = owner;
    const Hedge__Idm__FromZone *answer = warden_answer(message);
    connection_close(&zone->network->link_call);
    zone->network->linked = answer->kind_case != FROM_ZONE(FAILURE);
    zone_changed(zone);
    if (!zone->network->linked)
        zone_stop(zone, "its network could not be set up: %.300s", answer->failure->text);
}

static void call_zone(struct zone *zone)
{
    static const struct connection_observer observer = {.received = on_linked, .lost = on_link_lost};
    struct err ignored; /* a lost warden is restarted, which brings us here again */
    zone->network->link_call =
        warden_call(zone, to_zone(LINK, .link = zone->network->added->link), &observer, zone, &ignored);
}

static int job_offer_card(const struct zone *zone, struct job *job, struct err *e)
{
    (void)job;
    return xen_attach_interface(zone->zoned->xen, zone->info->domain, NULL, e);
}

static void on_card_offered(struct job *job, const struct err *failure)
{
    if (failure)
        zone_fail(job->zone, failure);
}

void network_offer_card(struct zone *zone)
{
    /* The disks and the warden are needed sooner. */
    if (!zone->has_card && !zone->working && zone->has_disks && zone->warden.listener < 0 &&
        !zone->info->sleep) {
        zone->has_card = true;
        job_start(zone, NULL, job_offer_card, on_card_offered);
    }
}

static bool is_every_address(const char *address)
{
    return !*address || text_equal(address, "0.0.0.0") || text_equal(address, "::");
}

static bool publishes(const Hedge__V1__Network *network, size_t count, const Hedge__V1__PortMapping *port)
{
    for (size_t i = 0; i < count; i++) {
        const Hedge__V1__PortMapping *other = network->ports[i];
        const char *a = port->node_address, *b = other->node_address;
        bool one_family = !*a || !*b || !strchr(a, ':') == !strchr(b, ':');
        if (other->node_port == port->node_port && text_equal(other->protocol, port->protocol) &&
            one_family && (is_every_address(a) || is_every_address(b) || text_equal(a, b)))
            return true;
    }
    return false;
}

/* portmap would let the second claim on a port pass unnoticed. For pods, the scheduler prevents one. */
static int check_ports_are_free(const struct zone *zone, struct err *e)
{
    const Hedge__V1__Network *network = zone->info->network;
    for (size_t i = 0; i < network->n_ports && !network->needs_configuration; i++) {
        const Hedge__V1__PortMapping *port = network->ports[i];
        if (publishes(network, i, port))
            return err_set(e, EINVAL, "port %u/%s is published twice", port->node_port, port->protocol);
        const struct zone *other = NULL;
        bool is_older = true;
        TAILQ_FOREACH (other, &zone->zoned->zones, siblings) {
            const Hedge__V1__Network *theirs = other->info->network;
            is_older &= other != zone;
            /* A zone that is restarted keeps its place, so a younger one may have come first. */
            bool came_first = is_older || other->network || zone_is_live(other);
            if (theirs && other != zone && came_first && other->info->state < ZONE_STATE(STOPPING) &&
                publishes(theirs, theirs->n_ports, port))
                return err_set(e, EADDRINUSE, "port %u/%s is already published by zone %s", port->node_port,
                               port->protocol, other->info->name);
        }
    }
    return 0;
}

bool network_advance(struct zone *zone)
{
    struct err e;
    if (!zone->info->network)
        return true;
    if (!zone->network && check_ports_are_free(zone, &e) < 0) {
        zone_fail(zone, &e);
        return false;
    }
    struct zone_network *network = zone->network = zone->network ?: xcalloc(1, sizeof *network);
    if (network->joined && network->linked) {
        take_addresses(zone);
        return true;
    }
    network_offer_card(zone);
    if (network->retry)
        return false;
    bool can_connect = network->added && zone->has_card;
    if (!network->request && (!network->added || (can_connect && !network->joined)))
        ask_zone_net(zone);
    if (can_connect && !network->linked && !network->link_call && zone_has_booted(zone))
        call_zone(zone);
    return false;
}

void network_resume(struct zone *zone)
{
    zone->network = xcalloc(1, sizeof *zone->network);
    zone->network->added = message_copy(&(Hedge__Net__Added)HEDGE__NET__ADDED__INIT);
    zone->network->linked = true;
}

void network_abandon(struct zone *zone)
{
    scoped_free struct zone_network *network = pointer_take(zone->network);
    dialling_stop(zone);
    connection_close(&zone->filter.request);
    timer_cancel(&zone->filter.retry);
    if (!network)
        return;
    connection_close(&network->request);
    connection_close(&network->link_call);
    timer_cancel(&network->retry);
    message_free(network->added);
}
