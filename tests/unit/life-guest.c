/* The other end of warden-link.c's connections: a warden, and the zone behind it. Calls reach the zone in the
 * order in which they were made, but their answers and the warden's reports overtake one another. */
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include "daemon/life.h"
#include "daemon/warden-link.h"
#include "daemon/warden/log.h"
#include "lib/socket.h"
#include "tests/unit/life-rig.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct connection {
    TAILQ_ENTRY(connection) siblings;
    const struct connection_observer *observer;
    void *owner;
    enum { CONTROL, ASKED, DONE, REFUSED, BROKEN } state;
    Hedge__Idm__ToZone__KindCase kind;
    uint32_t container, signal;
};

static TAILQ_HEAD(, connection) connections = TAILQ_HEAD_INITIALIZER(connections);

static struct guest {
    enum temper temper;
    bool has_booted, is_halted;
} guest;

static struct warden_process {
    bool runs, has_news, is_finishing;
} warden;

static struct process {
    enum { UNSTARTED, RUNNING, ENDED, LOGGED } state;
    uint32_t wait_status;
    bool may_use_disks, was_lied_about;
} processes[RIG_CONTAINERS_MAX];

void guest_reset(void)
{
    memset(processes, 0, sizeof processes);
    guest = (struct guest){0};
}

void guest_build(void)
{
    guest = (struct guest){.temper = rig.has_bad_zones ? rig_draw(TEMPER_COUNT) : OBEDIENT};
}

void guest_start_warden(void)
{
    warden.runs = warden.has_news = true;
}

void guest_end_warden(void)
{
    warden = (struct warden_process){0};
    struct connection *connection = NULL;
    TAILQ_FOREACH (connection, &connections, siblings)
        connection->state = BROKEN;
}

bool guest_has_connections(void)
{
    return !TAILQ_EMPTY(&connections);
}

bool guest_may_use_disks(const struct container *container)
{
    return processes[container->number].may_use_disks;
}

int guest_logged_code(const struct container *container)
{
    const struct process *process = &processes[container->number];
    int status = (int)process->wait_status;
    if (process->state != LOGGED || process->was_lied_about)
        return -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int log_find_exit(int dir, uint32_t container, struct log_record *record, struct err *e)
{
    if (processes[container].state != LOGGED)
        return 0;
    rig_note("an exit is found in the log");
    *record = (struct log_record){.kind = LOG_EXIT, .exit.wait_status = processes[container].wait_status};
    return 1;
}

int xen_pause_domain(struct xen *xen, uint32_t domain, struct err *e)
{
    guest.is_halted = true;
    return 0;
}

int socket_listen(const char *path, struct err *e)
{
    return rig_may_fail("listen", e) < 0 ? -1 : eventfd(0, EFD_CLOEXEC);
}

struct connection *connection_open(sd_event *loop, const char *path, const ProtobufCMessageDescriptor *type,
                                   size_t limit, const struct connection_observer *observer, void *owner,
                                   struct err *e)
{
    if (!warden.runs && rig.zone->warden.listener < 0) {
        err_record(e, ECONNREFUSED, "nobody listens");
        return NULL;
    }
    struct connection *connection = xcalloc(1, sizeof *connection);
    *connection = (struct connection){.observer = observer, .owner = owner};
    TAILQ_INSERT_TAIL(&connections, connection, siblings);
    return connection;
}

void connection_close(struct connection **connection)
{
    if (*connection)
        TAILQ_REMOVE(&connections, *connection, siblings);
    free(pointer_take(*connection));
}

static void take_call(struct connection *call, const Hedge__Idm__ToZone *request)
{
    call->state = ASKED;
    call->kind = request->kind_case;
    require(rig.zone->info->state < ZONE_STATE(STOPPING));
    if (call->kind == TO_ZONE(CONFIGURE))
        return;
    const struct container *container = call->owner;
    call->container = container->number;
    rig_note("call %d for container %u", call->kind, call->container);
    if (call->kind == TO_ZONE(START)) {
        require(request->start->container == container->number);
        require(ledger_has_placed(container) && !container->removing);
        processes[container->number].may_use_disks = true;
    } else if (call->kind == TO_ZONE(SIGNAL)) {
        call->signal = request->signal->signal;
        require(request->signal->container == container->number);
        require(call->signal == SIGTERM || (call->signal == SIGKILL && rig.now_ns >= container->kill_at));
    } else {
        require(request->remove->container == container->number && container_has_exited(container));
    }
}

void connection_send(struct connection *connection, const void *sent)
{
    const Hedge__Warden__ToWarden *message = sent;
    if (message->kind_case == HEDGE__WARDEN__TO_WARDEN__KIND_CALL)
        take_call(connection, message->call);
    else if (message->kind_case == HEDGE__WARDEN__TO_WARDEN__KIND_FINISH && connection->state == CONTROL)
        warden.is_finishing = warden.has_news = true;
}

static void end_process(struct process *process, uint32_t wait_status)
{
    if (process->state != RUNNING)
        return;
    process->state = ENDED;
    process->wait_status = wait_status;
    warden.has_news = true;
}

static void obey(struct connection *call)
{
    struct process *process = &processes[call->container];
    call->state = DONE;
    if (call->kind == TO_ZONE(START) && process->state == UNSTARTED)
        process->state = RUNNING;
    else if (call->kind == TO_ZONE(REMOVE))
        *process = (struct process){.was_lied_about = process->was_lied_about};
    else if (call->signal && guest.temper != IGNORES_SIGKILL && (call->signal == SIGKILL || rig_one_in(2)))
        end_process(process, call->signal);
}

static bool guest_runs(void)
{
    return rig.has_domain && guest.has_booted && !guest.is_halted;
}

static bool serve_oldest_call(void)
{
    struct connection *call = NULL;
    TAILQ_FOREACH (call, &connections, siblings)
        if (call->state == ASKED)
            break;
    if (!call || !warden.runs || !guest_runs())
        return false;
    if (guest.temper == REFUSES && (call->kind == TO_ZONE(REMOVE) || rig_one_in(4)))
        call->state = REFUSED;
    else
        obey(call);
    return true;
}

static void answer(struct connection *call)
{
    Hedge__Idm__Failure failure = HEDGE__IDM__FAILURE__INIT;
    Hedge__V1__Identity identity = HEDGE__V1__IDENTITY__INIT;
    Hedge__Idm__FromZone result = HEDGE__IDM__FROM_ZONE__INIT;
    char text[] = "no";
    failure.text = text;
    result.kind_case = FROM_ZONE(DONE);
    if (call->state == REFUSED)
        result.kind_case = FROM_ZONE(FAILURE), result.failure = &failure;
    else if (call->kind == TO_ZONE(START) || guest.temper == LIES)
        result.kind_case = FROM_ZONE(IDENTITY), result.identity = &identity;
    Hedge__Warden__FromWarden message = HEDGE__WARDEN__FROM_WARDEN__INIT;
    message.kind_case = HEDGE__WARDEN__FROM_WARDEN__KIND_ANSWER;
    message.answer = &result;
    rig_note("%s call %d for container %u", call->state == DONE ? "done:" : "refused:", call->kind,
             call->container);
    call->observer->received(call->owner, &message);
}

static bool end_any_call(void)
{
    struct connection *connection = NULL, *chosen = NULL;
    uint32_t ended = 0;
    TAILQ_FOREACH (connection, &connections, siblings)
        if (connection->state >= DONE && rig_one_in(++ended))
            chosen = connection;
    if (!chosen)
        return false;
    if (chosen->state == BROKEN || rig_one_in(rig.failure_odds)) {
        rig_note("lost: call %d for container %u", chosen->kind, chosen->container);
        chosen->observer->lost(chosen->owner);
    } else {
        answer(chosen);
    }
    return true;
}

static bool can_report(void)
{
    return warden.runs && rig.zone->warden.control && rig.zone->warden.control->state == CONTROL;
}

/* For container 0, a status without an exit. */
static void report(uint32_t container, uint32_t wait_status)
{
    Hedge__Idm__Exit exit = HEDGE__IDM__EXIT__INIT;
    exit.wait_status = wait_status;
    Hedge__Warden__ContainerExit entry = HEDGE__WARDEN__CONTAINER_EXIT__INIT, *entries = &entry;
    entry.container = container;
    entry.exit = &exit;
    entry.time_ns = guest.temper == LIES ? 0 : rig.now_ns;
    Hedge__Warden__Status status = HEDGE__WARDEN__STATUS__INIT;
    status.problem = (char[]){""};
    status.link = guest.has_booted ? LINK_STATE(UP) : LINK_STATE(CONNECTING);
    status.progress = guest.has_booted ? PROGRESS(HELLO_RECEIVED) : PROGRESS(WATCHED);
    status.exits = &entries, status.n_exits = container != 0;
    Hedge__Warden__FromWarden message = HEDGE__WARDEN__FROM_WARDEN__INIT;
    message.kind_case = HEDGE__WARDEN__FROM_WARDEN__KIND_STATUS;
    message.status = &status;
    const struct connection *control = rig.zone->warden.control;
    control->observer->received(control->owner, &message);
}

/* Every logged exit is told again each time. A warden that dies in between has only logged it. */
static bool tell_news(void)
{
    if (!warden.has_news || !can_report())
        return false;
    warden.has_news = false;
    bool dies = rig_one_in(warden.is_finishing ? rig.failure_odds / 4 : rig.failure_odds);
    rig_note(dies ? "the warden dies before it reports" : "the warden reports");
    for (uint32_t number = 0; number <= rig.zone->last_container; number++) {
        struct process *process = &processes[number];
        if (process->state == ENDED)
            process->state = LOGGED;
        if (!dies && (number == 0 || process->state == LOGGED))
            report(number, process->wait_status);
    }
    if (dies || warden.is_finishing)
        guest_end_warden();
    return true;
}

static bool boot(void)
{
    if (!rig.has_domain || guest.has_booted || guest.is_halted || guest.temper == NEVER_BOOTS)
        return false;
    return guest.has_booted = warden.has_news = true;
}

bool guest_step(void)
{
    static bool (*const steps[])(void) = {boot, serve_oldest_call, end_any_call, tell_news};
    for (uint32_t first = rig_draw(COUNT_OF(steps)), i = 0; i < COUNT_OF(steps); i++)
        if (steps[(first + i) % COUNT_OF(steps)]())
            return true;
    return false;
}

static void forge_exit(uint32_t number)
{
    const struct container *container = container_by_number(rig.zone, number);
    rig_note("forged exit: %s", !container                        ? "unknown"
                                : container_has_exited(container) ? "repeated"
                                : container->step == STEP_STARTED ? "running"
                                                                  : "unstarted");
    processes[number].was_lied_about = true;
    report(number, rig_draw(UINT16_MAX));
}

void guest_surprise(void)
{
    uint32_t number = 1 + rig_draw(rig.zone->last_container + 1);
    if (warden.runs && rig_one_in(rig.failure_odds / 2)) {
        rig_note("the warden crashes");
        guest_end_warden();
    } else if (zone_has_domain(rig.zone) && rig_one_in(4 * rig.failure_odds)) {
        /* As liveness.c does it. */
        guest.is_halted = true;
        rig.zone->wants_last_words |= rig.zone->info->state < ZONE_STATE(STOPPING);
        zone_stop(rig.zone, "its kernel crashed");
    } else if (guest.temper == FALLS_MUTE && rig_one_in(3)) {
        guest.is_halted = true;
    } else if (guest.temper == LIES && can_report()) {
        forge_exit(number);
    } else if (guest_runs() && rig_one_in(2)) {
        end_process(&processes[number], W_EXITCODE(rig_draw(3), 0));
    }
}
