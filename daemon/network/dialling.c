#include "daemon/network/dialling.h"

#include "daemon/network/network.h"
#include "daemon/sleep/sleep.h"
#include "daemon/warden-link.h"
#include "lib/endpoint.h"
#include "lib/units.h"

/* Each costs the root zone a process. Those past either limit wait in the zone. */
enum { CONNECTIONS_MAX = 32, CONNECTIONS_PER_SECOND = 50 };

/* Until the zone has a connection for it, only `inside` is open. At its end, only `outside` is. */
struct line {
    LIST_ENTRY(line) siblings;
    struct zone *zone;
    size_t endpoint;
    struct connection *inside, *outside;
};

struct dialling {
    LIST_HEAD(, line) lines;
    struct timer *rest;
    uint64_t second_began_at;
    unsigned made_this_second;
};

static void rest(struct zone *zone, uint64_t delay_ms)
{
    timer_set(&zone->dialling->rest, zone->zoned->loop, delay_ms, zone_on_timer, zone);
}

static void line_free(struct line *line)
{
    LIST_REMOVE(line, siblings);
    connection_close(&line->inside);
    connection_close(&line->outside);
    free(line);
}

static void line_end(void *owner)
{
    struct line *line = owner;
    if (!line->outside)
        rest(line->zone, CALL_RETRY_MS);
    else
        sleep_note_use(line->zone);
    zone_changed(line->zone);
    line_free(line);
}

/* Each side is read only while the other has taken all that it was sent. */
static void keep_pace(void *owner)
{
    struct line *line = owner;
    if (!line->outside)
        return;
    if (line->inside)
        connection_pause(line->inside, connection_backlog(line->outside) > 0);
    connection_pause(line->outside, line->inside && connection_backlog(line->inside) > 0);
}

/* The line counts against the limit until its process has gone. */
static void hang_up(void *owner)
{
    struct line *line = owner;
    if (!line->outside) {
        line_end(line);
        return;
    }
    connection_close(&line->inside);
    connection_send(line->outside,
                    net_request(HANG_UP, .hang_up = &(Hedge__Net__Empty)HEDGE__NET__EMPTY__INIT));
    keep_pace(line);
}

static void on_outside(void *owner, const void *message)
{
    struct line *line = owner;
    const Hedge__Net__Answer *answer = message;
    Hedge__Idm__Empty end = HEDGE__IDM__EMPTY__INIT;
    if (answer->kind_case != NET_ANSWER(DATA)) {
        line_end(line);
    } else if (line->inside) {
        warden_call_send(line->inside, answer->data.len ? to_zone(INPUT, .input = answer->data)
                                                        : to_zone(INPUT_END, .input_end = &end));
        keep_pace(line);
    }
}

static void count_connection(struct zone *zone)
{
    struct dialling *dialling = zone->dialling;
    uint64_t now = monotonic_ns();
    if (now - dialling->second_began_at >= NS_PER_S)
        dialling->second_began_at = now, dialling->made_this_second = 0;
    if (++dialling->made_this_second >= CONNECTIONS_PER_SECOND)
        rest(zone, (dialling->second_began_at + NS_PER_S - now) / NS_PER_MS + 1);
    zone_changed(zone);
}

static bool dial(struct line *line)
{
    static const struct connection_observer observer = {on_outside, line_end, keep_pace};
    const Hedge__V1__Zone *info = line->zone->info;
    char *endpoint = info->dialling->endpoints[line->endpoint];
    struct err ignored; /* the zone sees a reset */
    count_connection(line->zone);
    sleep_note_use(line->zone);
    line->outside = network_ask(line->zone->zoned, net_request(DIAL, .dial = endpoint, .zone = info->id),
                                &observer, line, &ignored);
    return line->outside != NULL;
}

static void on_inside(void *owner, const void *message)
{
    struct line *line = owner;
    const Hedge__Idm__FromZone *answer = warden_answer(message);
    bool goes_on = line->outside != NULL;
    if (answer->kind_case == FROM_ZONE(CONNECTED)) {
        goes_on = !line->outside && dial(line);
    } else if (goes_on && answer->kind_case == FROM_ZONE(OUTPUT)) {
        if (answer->output.len)
            connection_send(line->outside, net_request(DATA, .data = answer->output));
    } else if (goes_on && answer->kind_case == FROM_ZONE(OUTPUT_END)) {
        connection_send(line->outside, net_request(DATA, .data = {0}));
    } else {
        goes_on = false;
    }
    if (goes_on)
        keep_pace(line);
    else
        hang_up(line);
}

static void await_connection(struct zone *zone, size_t endpoint)
{
    static const struct connection_observer observer = {on_inside, hang_up, keep_pace};
    struct line *line = xcalloc(1, sizeof *line);
    *line = (struct line){.zone = zone, .endpoint = endpoint};
    LIST_INSERT_HEAD(&zone->dialling->lines, line, siblings);
    Hedge__Idm__Dial request = HEDGE__IDM__DIAL__INIT;
    request.listener = (uint32_t)endpoint + 1;
    struct err ignored; /* its warden is being restarted */
    if (!(line->inside = warden_call(zone, to_zone(DIAL, .dial = &request), &observer, line, &ignored)))
        line_end(line);
}

void dialling_advance(struct zone *zone)
{
    if (zone->info->quarantine)
        dialling_stop(zone);
    /* zone-net has to know the zone first, to log its flows. */
    if (!zone->info->dialling || zone->info->quarantine || zone->info->filter_is_pending)
        return;
    struct dialling *dialling = zone->dialling = zone->dialling ?: xcalloc(1, sizeof *dialling);
    bool is_awaited[ENDPOINTS_MAX] = {false};
    size_t open = 0;
    const struct line *line = NULL;
    LIST_FOREACH (line, &dialling->lines, siblings) {
        is_awaited[line->endpoint] |= !line->outside;
        open += line->outside != NULL;
    }
    for (size_t i = 0; i < zone->info->dialling->n_endpoints && open < CONNECTIONS_MAX && !dialling->rest;
         i++)
        if (!is_awaited[i])
            await_connection(zone, i);
}

void dialling_note_new_rules(struct zone *zone)
{
    if (!zone->dialling)
        return;
    Hedge__Net__Rules rules = HEDGE__NET__RULES__INIT;
    struct line *line = NULL;
    LIST_FOREACH (line, &zone->dialling->lines, siblings) {
        if (line->outside)
            connection_send(line->outside, net_request(RULES, .rules = &rules));
        keep_pace(line);
    }
}

bool dialling_is_busy(const struct zone *zone)
{
    const struct line *line = zone->dialling ? LIST_FIRST(&zone->dialling->lines) : NULL;
    while (line && !line->outside)
        line = LIST_NEXT(line, siblings);
    return line != NULL;
}

void dialling_stop(struct zone *zone)
{
    scoped_free struct dialling *dialling = pointer_take(zone->dialling);
    if (!dialling)
        return;
    for (struct line *line = LIST_FIRST(&dialling->lines), *next; line; line = next) {
        next = LIST_NEXT(line, siblings);
        line_free(line);
    }
    timer_cancel(&dialling->rest);
}
