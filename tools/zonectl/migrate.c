#include "lib/text.h"
#include "tools/zonectl/progress.h"
#include "tools/zonectl/verb.h"

static Hedge__V1__MigrateRequest request = HEDGE__V1__MIGRATE_REQUEST__INIT;
static const char *pod, *decision;
static bool asks;

static const struct option_spec options[] = {
    {0, "to", "NODE", option_text, &request.node, "one of migration.peers in hedge.yaml"},
    {0, "max-pause", "DURATION", option_duration, &request.longest_pause_ms,
     "give up if the last of its memory would take longer to send"},
    {0, "pod", "NAME", option_text, &pod,
     "for a pod: let this new one on NODE take it over, within ten minutes"},
    {0, "settle", "WHERE", option_text, &decision,
     "for a zone in doubt: say that it is to run here, or there"},
    FLAG_OPTION(0, "ask", &asks, "on the target: say whether the migration of this id has brought its zone"),
    {0},
};

static int move(struct err *e)
{
    scoped_stream struct rpc_stream *stream = api_open(ZONES, "Migrate", &request, false, e);
    bool changes_address = false;
    int received = stream ? 1 : -1;
    while (received > 0) {
        scoped_message Hedge__V1__MigrateProgress *progress = NULL;
        if ((received = rpc_stream_receive(stream, &progress, e)) > 0) {
            progress_update(progress->subject, progress->activity, progress->done, progress->total);
            changes_address = progress->changes_address;
        }
    }
    progress_end();
    if (received == 0 && changes_address)
        complain("its network is not among migration.shared_networks, so it has a new address");
    return received;
}

static int call(const char *method, const void *message, struct err *e)
{
    scoped_message Hedge__V1__Empty *answer = api_call(ZONES, method, message, e);
    return answer ? 0 : -1;
}

static int settle(struct err *e)
{
    Hedge__V1__SettleRequest settling = HEDGE__V1__SETTLE_REQUEST__INIT;
    settling.zone = request.zone, settling.runs_here = text_equal(decision, "here");
    return settling.runs_here || text_equal(decision, "there")
               ? call("Settle", &settling, e)
               : err_set(e, EINVAL, "--settle: \"%s\" is not here or there", decision);
}

static int ask(struct err *e)
{
    Hedge__V1__Target migration = HEDGE__V1__TARGET__INIT;
    migration.target = request.zone;
    scoped_message Hedge__V1__Arrival *arrival = api_call(ZONES, "Inquire", &migration, e);
    if (arrival)
        say_line("It has %s. On its source, run: zonectl migrate --settle %s ZONE",
                 arrival->has_arrived ? "arrived on this node"
                                      : "not arrived on this node, and now never will",
                 arrival->has_arrived ? "there" : "here");
    return arrival ? 0 : -1;
}

static int grant(struct err *e)
{
    Hedge__V1__GrantRequest granting = HEDGE__V1__GRANT_REQUEST__INIT;
    granting.zone = request.zone, granting.node = request.node, granting.pod = (char *)pod;
    return call("Grant", &granting, e);
}

static int migrate(char **operands, struct err *e)
{
    request.zone = operands[0];
    if ((decision != NULL) + (*request.node != 0) + asks != 1)
        return err_set(e, EINVAL, "give one of --to NODE, --settle WHERE and --ask");
    if ((pod || request.longest_pause_ms) && (!*request.node || (pod && request.longest_pause_ms)))
        return err_set(e, EINVAL, "--pod and --max-pause go with --to, and not together");
    if (asks)
        return ask(e);
    if ((decision ? settle : pod ? grant : move)(e) < 0)
        return -1;
    say_line("%s", request.zone);
    return 0;
}

const struct verb migrate_verb = {
    .name = "migrate",
    .summary = "Move a running zone to another node",
    .details = "It runs on while it is copied. If that fails or is interrupted, it stays here.",
    .syntax = {.options = options, .operands = "ZONE", .least = 1, .most = 1},
    .run = migrate,
};
