/* Two ends on plain memory. An end runs only when it was notified, asked for more, or was used, so a lost
 * wake-up shows as messages that never arrive. */
#include "tests/unit/idm-testing.h"

enum { DURABLES = 3, CALLS = 4, SEEDS = 40, STEPS = 600 };

struct end {
    struct idm *link;
    bool awake;
    unsigned notifications;
};

/* One end of a stream. A message's size and contents follow from its stream and number. */
struct party {
    struct idm_stream *stream;
    uint32_t id, sent, received;
    uint64_t position;
    bool stalled;
};

static struct world {
    uint64_t random, instances;
    struct shared_pages *pages;
    struct end zone, warden;
    struct party sources[DURABLES], sinks[DURABLES], callers[CALLS], callees[IDM_CALLS_MAX];
    unsigned calls_lost;
    size_t fixed_size;
} world;

static struct err e;

static size_t size_of(uint32_t id, uint32_t number, size_t largest)
{
    uint64_t state = (uint64_t)id << 32 | number;
    uint32_t kind = draw(&state, 40);
    if (world.fixed_size)
        return world.fixed_size;
    return kind == 0 ? largest : draw(&state, kind < 12 ? IDM_FROM_ZONE_MAX : 100);
}

static bool is_caller(const struct party *party)
{
    return party >= world.callers && party < world.callers + CALLS;
}

static bool is_callee(const struct party *party)
{
    return party >= world.callees && party < world.callees + IDM_CALLS_MAX;
}

static void send_next(struct party *party)
{
    size_t size = size_of(party->id, party->sent, is_caller(party) ? IDM_TO_ZONE_MAX : IDM_FROM_ZONE_MAX);
    assert_int_equal(idm_send_bytes(party->stream, pattern(party->id + party->sent++), size, &e), 0);
    (is_caller(party) ? &world.warden : &world.zone)->awake = true;
}

/* A callee answers each message with one of its own. */
static int received(void *owner, const struct idm_message *message, struct err *error)
{
    (void)error;
    struct party *party = owner;
    if (party->stalled)
        return IDM_LATER;
    assert_int_equal(message->size, size_of(party->id, party->received,
                                            is_callee(party) ? IDM_TO_ZONE_MAX : IDM_FROM_ZONE_MAX));
    assert_true(memcmp(message->untrusted_data, pattern(party->id + party->received++), message->size) == 0);
    party->position = message->end;
    if (is_callee(party))
        send_next(party);
    return IDM_CONSUMED;
}

static int opened(void *link_owner, struct idm_stream *stream, struct err *error)
{
    (void)error;
    uint32_t id = idm_stream_id(stream);
    struct party *party = link_owner == &world.warden ? &world.sinks[id] : world.callees;
    if (link_owner == &world.zone) {
        while (party->stream)
            party++;
        *party = (struct party){0};
    }
    party->id = id;
    party->stream = stream;
    idm_set_owner(stream, party);
    idm_skip_to(stream, party->position);
    return 0;
}

static void closed(void *owner)
{
    struct party *party = owner;
    party->stream = NULL;
    world.calls_lost += is_caller(party);
}

static const struct idm_handlers handlers = {.opened = opened, .received = received, .closed = closed};

static void wake(void *context)
{
    struct end *end = context;
    end->awake = true;
    end->notifications++;
}

static void attach(struct end *end)
{
    struct end *peer = end == &world.zone ? &world.warden : &world.zone;
    idm_attach(end->link, &(struct idm_memory){&world.pages->header, world.pages->rings, wake, peer});
    end->awake = true;
}

static void run(struct end *end)
{
    if (!end->awake)
        return;
    end->awake = false;
    int more = idm_pump(end->link, &e);
    if (more < 0)
        fail_msg("%s", e.text);
    end->awake |= more;
}

static void settle(void)
{
    while (world.zone.awake || world.warden.awake)
        run(draw(&world.random, 2) ? &world.zone : &world.warden);
}

static void replace_warden(void)
{
    idm_free(world.warden.link);
    memset(world.callers, 0, sizeof world.callers);
    for (size_t i = 0; i < DURABLES; i++)
        world.sinks[i].stream = NULL;
    /* The old one died in the middle of a frame. */
    const struct idm_ring_state *ring = &world.pages->header.to_zone;
    if (ring->produced - ring->consumed < IDM_RING_SIZE)
        world.pages->rings[ring->produced % IDM_RING_SIZE] = 0xff;
    world.warden.link = idm_new(IDM_WARDEN, ++world.instances, &handlers, &world.warden);
    attach(&world.warden);
}

static void begin(uint64_t seed)
{
    world = (struct world){.random = seed, .pages = xcalloc(1, sizeof *world.pages)};
    world.zone.link = idm_new(IDM_ZONE, 1, &handlers, &world.zone);
    attach(&world.zone);
    for (uint32_t id = 0; id < DURABLES; id++)
        world.sources[id] =
            (struct party){.id = id, .stream = idm_open_durable(world.zone.link, id, &world.sources[id])};
    replace_warden();
}

static int finish(void **state)
{
    (void)state;
    idm_free(world.zone.link);
    idm_free(world.warden.link);
    free(world.pages);
    world = (struct world){0};
    return 0;
}

static void open_call(struct party *caller)
{
    *caller = (struct party){.stream = idm_open_call(world.warden.link, caller)};
    assert_non_null(caller->stream);
    caller->id = idm_stream_id(caller->stream);
}

static void stall(struct party *party, bool stalled)
{
    party->stalled = stalled;
    if (!party->stream || stalled)
        return;
    idm_retry(party->stream);
    (is_callee(party) ? &world.zone : &world.warden)->awake = true;
}

static void move_to_new_pages(struct end *initiator)
{
    /* The zone has not yet heard that the last pause is over. */
    if (idm_state(initiator->link) == IDM_QUIESCED)
        run(initiator);
    idm_quiesce(initiator->link);
    initiator->awake = true;
    settle();
    assert_int_equal(idm_state(world.zone.link), IDM_QUIESCED);
    assert_int_equal(idm_state(world.warden.link), IDM_QUIESCED);
    if (draw(&world.random, 2)) {
        free(world.pages);
        world.pages = xcalloc(1, sizeof *world.pages);
        attach(&world.zone);
    }
    attach(&world.warden);
}

static void random_traffic(void)
{
    uint64_t *random = &world.random;
    struct party *source = &world.sources[draw(random, DURABLES)],
                 *caller = &world.callers[draw(random, CALLS)];
    uint32_t action = draw(random, 100);
    if (action < 25 && idm_can_send(source->stream)) {
        send_next(source);
    } else if (action >= 25 && action < 40) {
        if (!caller->stream)
            open_call(caller);
        if (idm_can_send(caller->stream))
            send_next(caller);
    } else if (action == 40 && caller->stream) {
        (draw(random, 2) ? idm_reset : idm_close)(pointer_take(caller->stream));
        world.warden.awake = true;
    } else if (action > 40 && action < 50) {
        struct party *parties[] = {&world.sinks[source->id], caller, &world.callees[draw(random, CALLS)]};
        stall(parties[draw(random, 3)], draw(random, 3) == 0);
    } else {
        run(action % 2 ? &world.zone : &world.warden);
    }
}

static void assert_everything_arrives(void)
{
    for (size_t i = 0; i < DURABLES; i++)
        stall(&world.sinks[i], false);
    for (size_t i = 0; i < CALLS; i++)
        stall(&world.callers[i], false);
    for (size_t i = 0; i < IDM_CALLS_MAX; i++)
        stall(&world.callees[i], false);
    settle();
    for (size_t i = 0; i < DURABLES; i++)
        assert_int_equal(world.sinks[i].received, world.sources[i].sent);
    int open_calls = 0;
    for (size_t i = 0; i < CALLS; i++) {
        if (world.callers[i].stream)
            assert_int_equal(world.callers[i].received, world.callers[i].sent);
        open_calls += world.callers[i].stream != NULL;
    }
    for (size_t i = 0; i < IDM_CALLS_MAX; i++)
        open_calls -= world.callees[i].stream != NULL;
    assert_int_equal(open_calls, 0);
}

static void kills_and_resets_lose_and_repeat_nothing(void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        begin(seed);
        for (int step = 0; step < STEPS; step++) {
            uint32_t fate = draw(&world.random, 10 + 5 * (uint32_t)seed);
            if (fate == 0)
                replace_warden();
            else if (fate == 1)
                attach(&world.warden);
            else
                random_traffic();
        }
        assert_everything_arrives();
        finish(state);
    }
}

static void calls_survive_quiescing(void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        begin(seed);
        for (int step = 0; step < STEPS; step++) {
            if (draw(&world.random, 40) == 0)
                move_to_new_pages(draw(&world.random, 2) ? &world.zone : &world.warden);
            random_traffic();
        }
        assert_everything_arrives();
        assert_int_equal(world.calls_lost, 0);
        finish(state);
    }
}

static void a_stalled_stream_runs_out_of_credit_alone(void **state)
{
    (void)state;
    begin(1);
    world.fixed_size = 1000;
    world.sinks[0].stalled = true;
    for (int round = 0; round < 1000; round++) {
        for (size_t i = 0; i < 2; i++)
            if (idm_can_send(world.sources[i].stream))
                send_next(&world.sources[i]);
        settle();
    }
    assert_int_equal(world.sources[0].sent, IDM_WINDOW / (1000 + IDM_MESSAGE_COST) + 1);
    assert_int_equal(world.sinks[1].received, 1000);
    assert_everything_arrives();
}

static void streams_take_turns(void **state)
{
    (void)state;
    begin(1);
    settle();
    world.fixed_size = 4000;
    for (int i = 0; i < 200; i++)
        send_next(&world.sources[i / 100]);
    run(&world.zone);
    run(&world.warden);
    assert_in_range(world.sinks[1].received, 10, 20);
    assert_in_range(world.sinks[0].received - world.sinks[1].received, 0, 1);
}

static void only_a_waiting_peer_is_notified(void **state)
{
    (void)state;
    begin(1);
    settle();
    world.fixed_size = 10;
    world.warden.notifications = 0;
    for (int i = 0; i < 50; i++) {
        send_next(&world.sources[0]);
        run(&world.zone);
    }
    assert_int_equal(world.warden.notifications, 1);
}

static void closing_delivers_first(void **state)
{
    (void)state;
    begin(1);
    for (int i = 0; i < 50; i++)
        send_next(&world.sources[1]);
    idm_close(world.sources[1].stream);
    for (int i = 0; i < 4; i++) {
        run(&world.zone);
        run(&world.warden);
    }
    replace_warden();
    settle();
    assert_int_equal(world.sinks[1].received, 50);
    assert_null(world.sinks[1].stream);
}

static void sizes_and_calls_are_limited(void **state)
{
    (void)state;
    begin(1);
    assert_int_equal(idm_send_bytes(world.sources[0].stream, pattern(0), IDM_FROM_ZONE_MAX + 1, &e), -1);
    open_call(&world.callers[0]);
    assert_int_equal(idm_send_bytes(world.callers[0].stream, pattern(0), IDM_TO_ZONE_MAX + 1, &e), -1);
    assert_int_equal(e.code, EMSGSIZE);
    for (int i = 1; i < IDM_CALLS_MAX; i++)
        assert_non_null(idm_open_call(world.warden.link, NULL));
    assert_null(idm_open_call(world.warden.link, NULL));
    idm_reset(world.callers[0].stream);
    assert_non_null(idm_open_call(world.warden.link, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(kills_and_resets_lose_and_repeat_nothing, finish),
        cmocka_unit_test_teardown(calls_survive_quiescing, finish),
        cmocka_unit_test_teardown(a_stalled_stream_runs_out_of_credit_alone, finish),
        cmocka_unit_test_teardown(streams_take_turns, finish),
        cmocka_unit_test_teardown(only_a_waiting_peer_is_notified, finish),
        cmocka_unit_test_teardown(closing_delivers_first, finish),
        cmocka_unit_test_teardown(sizes_and_calls_are_limited, finish),
    };
    return cmocka_run_group_tests_name("idm-streams", tests, NULL, NULL);
}
