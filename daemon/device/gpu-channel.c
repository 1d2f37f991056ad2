/* zoned copies the bytes between two Dial calls, and reads none of them. */
#include <string.h>

#include "daemon/device/gpu-share.h"
#include "daemon/warden-link.h"
#include "lib/gpu-share.h"
#include "lib/units.h"

enum { SERVER_WAIT_S = 120, CONNECTION_PAUSE_MS = 50 };

/* It waits for the zone to connect, then for the GPU's zone to answer, and then carries data. */
struct gpu_line {
    LIST_ENTRY(gpu_line) siblings;
    struct zone *zone;
    uint8_t port;
    struct connection *client, *server;
    struct timer *retry;
    uint64_t accepted_at;
    bool is_joined;
};

struct gpu_channel {
    LIST_HEAD(, gpu_line) lines;
    struct timer *rest;
};

static void line_free(struct gpu_line *line)
{
    LIST_REMOVE(line, siblings);
    connection_close(&line->client);
    connection_close(&line->server);
    timer_cancel(&line->retry);
    free(line);
}

static void rest(struct zone *zone, uint64_t delay_ms)
{
    timer_set(&zone->gpu_channel->rest, zone->zoned->loop, delay_ms, zone_on_timer, zone);
}

static void hang_up(void *owner)
{
    struct gpu_line *line = owner;
    rest(line->zone, CALL_RETRY_MS);
    line_free(line);
}

/* Each side is read only while the other has taken all that it was sent. */
static void keep_pace(void *owner)
{
    struct gpu_line *line = owner;
    if (!line->is_joined)
        return;
    connection_pause(line->client, connection_backlog(line->server) > 0);
    connection_pause(line->server, connection_backlog(line->client) > 0);
}

static void pass_on(struct gpu_line *line, ProtobufCBinaryData data, struct connection *to)
{
    if (data.len)
        warden_call_send(to, to_zone(INPUT, .input = data));
    keep_pace(line);
}

static void call_server(void *owner);

static void on_server_lost(void *owner)
{
    struct gpu_line *line = owner;
    connection_close(&line->server);
    if (line->is_joined || monotonic_ns() - line->accepted_at > SERVER_WAIT_S * NS_PER_S)
        hang_up(line);
    else
        timer_set(&line->retry, line->zone->zoned->loop, CALL_RETRY_MS, call_server, line);
}

static void on_server(void *owner, const void *message)
{
    struct gpu_line *line = owner;
    const Hedge__Idm__FromZone *answer = warden_answer(message);
    if (answer->kind_case == FROM_ZONE(CONNECTED) && !line->is_joined) {
        struct gpu_greeting greeting = {.share = (uint8_t)line->zone->info->gpu_share->number,
                                        .port = line->port};
        memcpy(greeting.zone, &line->zone->uuid, sizeof greeting.zone);
        line->is_joined = true;
        pass_on(line, (ProtobufCBinaryData){sizeof greeting, (uint8_t *)&greeting}, line->server);
    } else if (answer->kind_case == FROM_ZONE(OUTPUT) && line->is_joined) {
        pass_on(line, answer->output, line->client);
    } else {
        on_server_lost(line);
    }
}

static void call_server(void *owner)
{
    static const struct connection_observer observer = {on_server, on_server_lost, keep_pace};
    struct gpu_line *line = owner;
    struct zone *server = gpu_share_find_server(line->zone->zoned, line->zone->info->gpu_share->driver);
    Hedge__Idm__Dial request = HEDGE__IDM__DIAL__INIT;
    request.port = GPU_FIRST_PORT;
    struct err tried_again;
    if (!server || !zone_is_live(server) ||
        !(line->server = warden_call(server, to_zone(DIAL, .dial = &request), &observer, line, &tried_again)))
        on_server_lost(line);
}

static void on_client(void *owner, const void *message)
{
    struct gpu_line *line = owner;
    const Hedge__Idm__FromZone *answer = warden_answer(message);
    if (answer->kind_case == FROM_ZONE(CONNECTED) && !line->accepted_at) {
        line->accepted_at = monotonic_ns();
        connection_pause(line->client, true);
        rest(line->zone, CONNECTION_PAUSE_MS);
        call_server(line);
    } else if (answer->kind_case == FROM_ZONE(OUTPUT) && line->is_joined) {
        pass_on(line, answer->output, line->server);
    } else {
        hang_up(line);
    }
}

static void await_connection(struct zone *zone, uint8_t port)
{
    static const struct connection_observer observer = {on_client, hang_up, keep_pace};
    struct gpu_line *line = xmemdup(&(struct gpu_line){.zone = zone, .port = port}, sizeof *line);
    LIST_INSERT_HEAD(&zone->gpu_channel->lines, line, siblings);
    Hedge__Idm__Dial request = HEDGE__IDM__DIAL__INIT;
    request.listener = GPU_FIRST_LISTENER + port;
    struct err ignored; /* its warden is being restarted */
    if (!(line->client = warden_call(zone, to_zone(DIAL, .dial = &request), &observer, line, &ignored)))
        hang_up(line);
}

void gpu_channel_advance(struct zone *zone)
{
    if (!zone->info->gpu_share || zone->info->quarantine) {
        gpu_channel_stop(zone);
        return;
    }
    struct gpu_channel *channel = zone->gpu_channel = zone->gpu_channel ?: xcalloc(1, sizeof *channel);
    for (uint8_t port = 0; port < GPU_PORTS && !channel->rest; port++) {
        size_t count = 0;
        bool is_awaited = false;
        const struct gpu_line *line = NULL;
        LIST_FOREACH (line, &channel->lines, siblings) {
            count += line->port == port;
            is_awaited |= line->port == port && !line->accepted_at;
        }
        if (!is_awaited && count < GPU_CONNECTIONS_MAX / GPU_PORTS)
            await_connection(zone, port);
    }
}

void gpu_channel_stop(struct zone *zone)
{
    scoped_free struct gpu_channel *channel = pointer_take(zone->gpu_channel);
    if (!channel)
        return;
    for (struct gpu_line *line = LIST_FIRST(&channel->lines), *next; line; line = next) {
        next = LIST_NEXT(line, siblings);
        line_free(line);
    }
    timer_cancel(&channel->rest);
}
