/* The warden between an in-process zone and an in-process zoned, on a clock that the tests move. */
#include "daemon/warden/announcement.h"
#include "lib/message.h"
#include "lib/units.h"
#include "tests/unit/warden-rig.h"

#define LINK(state) HEDGE__WARDEN__STATUS__LINK__##state
#define ANSWER(kind) HEDGE__IDM__FROM_ZONE__KIND_##kind

enum { SILENCE_MS = 5000, CHUNK = 30000 };

static struct warden *warden;
static struct framed control, call;
static struct idm_stream *reports, *container;
static Hedge__Warden__FromWarden *heard;
static uint64_t now;
static bool zone_runs, stirred;
static struct err e;

static uint64_t test_clock(void)
{
    return now;
}

static void stir(void *context)
{
    (void)context;
    stirred = true;
}

/* Sockets stir nothing, so it takes a few quiet rounds to be sure. */
static void settle(void)
{
    for (int quiet = 0; quiet < 4 && !warden->done; quiet = stirred || warden->busy ? 0 : quiet + 1) {
        stirred = false;
        int more = zone_runs ? idm_pump(rig.zone, &e) : 0;
        assert_true(more >= 0);
        stirred |= more;
        assert_int_equal(warden_turn(warden, false, &e), 0);
    }
}

static void pass_ms(uint64_t ms)
{
    now += ms * NS_PER_MS;
    settle();
}

/* Returns what framed_receive does, and leaves the message in `heard`. */
static int hear(struct framed *connection)
{
    settle();
    message_free(pointer_take(heard));
    return framed_receive(connection, &hedge__warden__from_warden__descriptor, (ProtobufCMessage **)&heard,
                          &e);
}

static const Hedge__Warden__Status *expect_status(Hedge__Warden__Status__Link link)
{
    assert_int_equal(hear(&control), 1);
    assert_int_equal(heard->kind_case, HEDGE__WARDEN__FROM_WARDEN__KIND_STATUS);
    assert_int_equal(heard->status->link, link);
    return heard->status;
}

static const Hedge__Idm__FromZone *expect_answer(Hedge__Idm__FromZone__KindCase kind)
{
    assert_int_equal(hear(&call), 1);
    assert_int_equal(heard->kind_case, HEDGE__WARDEN__FROM_WARDEN__KIND_ANSWER);
    assert_int_equal(heard->answer->kind_case, kind);
    return heard->answer;
}

static const Hedge__V1__QuotaHits *ask_quota_hits(void)
{
    rig_tell(&control, TO_WARDEN(GET_USAGE, .get_usage = EMPTY));
    assert_int_equal(hear(&control), 1);
    return heard->usage->quota_hits;
}

static void start_warden(void)
{
    warden = rig_new_warden(++now, test_clock, stir);
    control = rig_connect(CONTROL(.silence_ms = SILENCE_MS));
}

static void kill_warden(void)
{
    warden_free(warden);
    framed_close(&control);
}

static int set_up(void **state)
{
    (void)state;
    rig_open(stir);
    reports = idm_open_durable(rig.zone, IDM_REPORT_STREAM, NULL);
    container = idm_open_durable(rig.zone, 1, NULL);
    call = framed_make(-1, 0);
    zone_runs = false;
    start_warden();
    assert_int_equal(expect_status(LINK(CONNECTING))->progress,
                     HEDGE__WARDEN__STATUS__PROGRESS__RINGS_ANNOUNCED);
    zone_runs = true;
    expect_status(LINK(UP));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    kill_warden();
    framed_close(&call);
    message_free(pointer_take(heard));
    rig_close();
    return 0;
}

static void start_exec(void)
{
    call = rig_connect(EXEC);
    settle();
    rig_zone_send(rig.call, FROM_ZONE(EXEC_STARTED, .exec_started = EMPTY));
    expect_answer(ANSWER(EXEC_STARTED));
}

static void hold(uint64_t segment)
{
    rig_tell(&control, TO_WARDEN(HOLD, .hold = MESSAGE(Hedge__Warden__Hold, hedge__warden__hold__descriptor,
                                                       .container = 1, .segment = segment)));
    settle();
}

static size_t fill_container_stream(void)
{
    size_t sent = 0;
    for (; idm_can_send(container); settle())
        rig_zone_send(container, OUTPUT(sent++, CHUNK));
    return sent;
}

static void assert_logged(size_t outputs, bool with_exit)
{
    struct log_reader *reader = log_reader_open(rig.dir, 1, 0, &e);
    size_t count = 0;
    assert_int_equal(rig_read_outputs(reader, CHUNK, &count), with_exit);
    assert_int_equal(count, outputs);
    log_reader_close(reader);
}

static void heartbeats_are_quiet_until_they_stop(void **state)
{
    (void)state;
    Hedge__Idm__ContainerUsage *usage[] = {
        IDM_PART(ContainerUsage, container_usage, .container = 1, .cpu_ns = 9),
        IDM_PART(ContainerUsage, container_usage, .container = 2)};
    Hedge__Idm__FromZone *beat = FROM_ZONE(
        HEARTBEAT, .heartbeat = IDM_PART(Heartbeat, heartbeat, .n_containers = 2, .containers = usage));
    /* The warden was starved, with a heartbeat waiting in the ring. */
    rig_zone_send(reports, beat);
    pass_ms(10 * SILENCE_MS);
    pass_ms(SILENCE_MS - 1);
    assert_int_equal(hear(&control), 0);
    pass_ms(1);
    assert_int_equal(expect_status(LINK(SILENT))->progress, HEDGE__WARDEN__STATUS__PROGRESS__HELLO_RECEIVED);
    rig_zone_send(reports, beat);
    expect_status(LINK(UP));
    rig_tell(&control, TO_WARDEN(GET_USAGE, .get_usage = EMPTY));
    assert_int_equal(hear(&control), 1);
    assert_int_equal(heard->usage->n_containers, 1);
    assert_int_equal(heard->usage->containers[0]->cpu_ns, 9);
}

static void events_are_rate_limited(void **state)
{
    (void)state;
    const size_t expected[] = {EVENTS_KEPT, 10};
    for (size_t second = 0; second < COUNT_OF(expected); second++, pass_ms(1000)) {
        for (int i = 0; i < 100; i++)
            rig_zone_send(reports,
                          FROM_ZONE(EVENT, .event = IDM_PART(Event, event, .container = 1,
                                                             .kind = HEDGE__IDM__EVENT__KIND__OOM_KILL)));
        size_t count = 0;
        while (hear(&control) == 1)
            count++;
        assert_int_equal(count, expected[second]);
    }
    assert_int_equal(ask_quota_hits()->event_rate, 2 * 100 - expected[0] - expected[1]);
}

static void processes_leave_room_for_other_events(void **state)
{
    (void)state;
    enum { SENT = 100 };
    Hedge__Idm__FromZone *started =
        FROM_ZONE(EVENT, .event = IDM_PART(Event, event, .command = {1000, (uint8_t *)pattern(0)},
                                           .kind = HEDGE__IDM__EVENT__KIND__PROCESS_STARTED));
    for (int i = 0; i < SENT; i++)
        rig_zone_send(reports, started);
    rig_zone_send(
        reports,
        FROM_ZONE(EVENT, .event = IDM_PART(Event, event, .kind = HEDGE__IDM__EVENT__KIND__WANTS_MEMORY)));
    for (int i = 0; i < PROCESS_EVENTS_KEPT; i++) {
        assert_int_equal(hear(&control), 1);
        assert_int_equal(heard->event->command.len, IDM_COMMAND_MAX);
    }
    assert_int_equal(hear(&control), 1);
    assert_int_equal(heard->event->kind, HEDGE__IDM__EVENT__KIND__WANTS_MEMORY);
    pass_ms(100);
    rig_zone_send(reports, started);
    assert_int_equal(hear(&control), 1);
    assert_int_equal(heard->event->untold, SENT - PROCESS_EVENTS_KEPT);
}

static void untold_processes_stop_at_the_largest_count(void **state)
{
    (void)state;
    Hedge__Idm__FromZone *started = FROM_ZONE(
        EVENT, .event = IDM_PART(Event, event, .command = {1, (uint8_t *)pattern(0)},
                                 .untold = UINT32_MAX / 2, .kind = HEDGE__IDM__EVENT__KIND__PROCESS_STARTED));
    for (int i = 0; i < PROCESS_EVENTS_KEPT + 2; i++)
        rig_zone_send(reports, started);
    while (hear(&control) == 1)
        assert_int_equal(heard->event->untold, UINT32_MAX / 2);
    pass_ms(100);
    rig_zone_send(reports, started);
    assert_int_equal(hear(&control), 1);
    assert_int_equal(heard->event->untold, UINT32_MAX);
}

static void exits_outlive_the_warden_until_forgotten(void **state)
{
    (void)state;
    rig_zone_send(container, OUTPUT(0, CHUNK));
    rig_zone_send(container, EXIT(42 << 8));
    assert_int_equal(expect_status(LINK(UP))->n_exits, 1);
    kill_warden();
    zone_runs = false;
    start_warden();
    assert_int_equal(expect_status(LINK(CONNECTING))->exits[0]->exit->wait_status, 42 << 8);
    zone_runs = true;
    expect_status(LINK(UP));
    assert_logged(1, true);
    assert_int_equal(log_remove(rig.dir, 1, &e), 0);
    rig_tell(&control, TO_WARDEN(FORGET_CONTAINER, .forget_container = 1));
    assert_int_equal(expect_status(LINK(UP))->n_exits, 0);
    rig_zone_send(container, OUTPUT(0, CHUNK));
    assert_int_equal(hear(&control), 0);
}

static void a_hold_outlasts_its_connection_for_a_while(void **state)
{
    (void)state;
    hold(1);
    assert_in_range(fill_container_stream() * CHUNK, RIG_LOG_SIZE, RIG_LOG_SIZE + IDM_WINDOW + CHUNK);
    struct framed old = control;
    control = rig_connect(CONTROL(.version = 1));
    expect_status(LINK(UP));
    assert_int_equal(hear(&old), -1);
    framed_close(&old);
    pass_ms(29000);
    assert_false(idm_can_send(container));
    pass_ms(1000);
    assert_true(idm_can_send(container));
}

static void a_renewed_hold_stays(void **state)
{
    (void)state;
    hold(1);
    fill_container_stream();
    framed_close(&control);
    control = rig_connect(CONTROL(.version = 1));
    expect_status(LINK(UP));
    hold(1);
    pass_ms(60000);
    assert_false(idm_can_send(container));
}

static void a_lasting_hold_needs_no_renewal(void **state)
{
    (void)state;
    rig_tell(&control, TO_WARDEN(HOLD, .hold = MESSAGE(Hedge__Warden__Hold, hedge__warden__hold__descriptor,
                                                       .container = 1, .lasting = true)));
    size_t sent = fill_container_stream();
    framed_close(&control);
    settle();
    pass_ms(60000);
    assert_false(idm_can_send(container));
    control = rig_connect(CONTROL(.version = 1));
    rig_tell(&control, TO_WARDEN(FINISH, .finish = EMPTY));
    settle();
    assert_logged(sent, false);
}

static void finish_overrules_holds(void **state)
{
    (void)state;
    hold(1);
    size_t sent = fill_container_stream();
    zone_runs = false;
    rig_tell(&control, TO_WARDEN(FINISH, .finish = EMPTY));
    settle();
    assert_true(warden->done);
    assert_logged(sent, false);
}

static void a_new_warden_salvages_a_dead_zone(void **state)
{
    (void)state;
    rig_zone_send(container, OUTPUT(0, CHUNK));
    rig_console_write("one ");
    console_drain(warden);
    settle();
    kill_warden();
    rig.console->out_cons = 0; /* killed between logging and consuming */
    rig_zone_send(container, OUTPUT(1, CHUNK));
    rig_zone_send(container, EXIT(9));
    assert_int_equal(idm_pump(rig.zone, &e), 0);
    rig_console_write("panic");
    zone_runs = false;
    start_warden();
    rig_tell(&control, TO_WARDEN(FINISH, .finish = EMPTY));
    settle();
    assert_true(warden->done);
    assert_logged(2, true);

    struct log_reader *reader = log_reader_open(rig.dir, LOG_CONSOLE, 0, &e);
    char text[32] = "";
    for (struct log_record record; log_reader_next(reader, &record, &e) == 1;)
        strncat(text, (const char *)record.data, record.size);
    log_reader_close(reader);
    assert_string_equal(text, "one panic");
}

static void a_full_disk_holds_output_back(void **state)
{
    (void)state;
    rig_limit_files(CHUNK + CHUNK / 2);
    size_t sent = fill_container_stream();
    pass_ms(1000);
    rig_limit_files(RLIM_INFINITY);
    assert_mentions(expect_status(LINK(UP))->problem, "write log file 1-1.log");
    assert_logged(1, false);
    pass_ms(1000);
    assert_string_equal(expect_status(LINK(UP))->problem, "");
    assert_logged(sent, false);
}

static void stopping_quiesces_or_gives_up(void **state)
{
    (void)state;
    warden_stop(warden);
    settle();
    assert_true(warden->done);
    assert_int_equal(idm_state(rig.zone), IDM_QUIESCED);
    kill_warden();
    start_warden();
    settle();
    zone_runs = false;
    warden_stop(warden);
    pass_ms(499);
    assert_false(warden->done);
    pass_ms(1);
    assert_true(warden->done);
}

static void an_early_call_waits_and_its_answer_is_cleaned(void **state)
{
    (void)state;
    kill_warden();
    zone_runs = false;
    start_warden();
    call = rig_connect(EXEC);
    assert_int_equal(hear(&call), 0);
    zone_runs = true;
    settle();
    /* failure { kind: 77, text: "a\nb", 9: 1 }, 2000: 1 */
    static const uint8_t raw[] = {0x12, 9, 0x08, 77, 0x12, 3, 'a', '\n', 'b', 0x48, 1, 0x80, 0x7d, 1};
    assert_int_equal(idm_send_bytes(rig.call, raw, sizeof raw, &e), 0);
    const Hedge__Idm__FromZone *answer = expect_answer(ANSWER(FAILURE));
    assert_string_equal(answer->failure->text, "a?b");
    assert_int_equal(answer->failure->kind, HEDGE__IDM__FAILURE__KIND__OTHER);
    assert_int_equal(answer->base.n_unknown_fields + answer->failure->base.n_unknown_fields, 0);
    assert_int_equal(hear(&call), -1);
    assert_null(rig.call);
}

static void calls_push_back_both_ways(void **state)
{
    (void)state;
    start_exec();
    size_t sent = 0;
    for (; idm_can_send(rig.call); settle())
        rig_zone_send(rig.call, OUTPUT(sent++, CHUNK));
    for (size_t i = 0; i < sent; i++)
        assert_memory_equal(expect_answer(ANSWER(OUTPUT))->output.data, pattern(i), CHUNK);

    rig.zone_stalls = true;
    for (sent = 0; !framed_backlog(&call); settle(), sent++)
        rig_tell(&call, TO_WARDEN(CALL, .call = TO_ZONE(INPUT, .input = {CHUNK, (uint8_t *)pattern(0)})));
    rig.zone_stalls = false;
    idm_retry(rig.call);
    for (; framed_backlog(&call); settle())
        assert_int_equal(framed_flush(&call, &e), 0);
    assert_int_equal(rig.requests, 1 + sent);
    rig_zone_send(rig.call, EXIT(9));
    assert_int_equal(expect_answer(ANSWER(EXIT))->exit->wait_status, 9);
    assert_int_equal(hear(&call), -1);
}

static void calls_are_limited_and_reset_by_closing(void **state)
{
    (void)state;
    struct framed calls[IDM_CALLS_MAX];
    for (size_t i = 0; i < COUNT_OF(calls); i++, settle())
        calls[i] = rig_connect(EXEC);
    call = rig_connect(EXEC);
    assert_mentions(expect_answer(ANSWER(FAILURE))->failure->text, "too many calls");
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        framed_close(&calls[i]);
    settle();
    assert_null(rig.call);
    assert_int_equal(warden->connection_count, 2);
}

static void assert_breaks(void **state, const char *reason)
{
    assert_mentions(expect_status(LINK(BROKEN))->problem, reason);
    if (call.fd < 0)
        call = rig_connect(EXEC);
    assert_mentions(expect_answer(ANSWER(FAILURE))->failure->text, reason);
    rig_console_write("still here");
    console_drain(warden);
    assert_int_equal(log_writer_last(warden->console.log)->size, strlen("still here"));
    tear_down(state);
    set_up(state);
}

static void violations_break_the_link(void **state)
{
    rig_zone_send(idm_open_durable(rig.zone, 2, NULL), OUTPUT(0, 1));
    assert_breaks(state, "container 2, which was never created");
    rig_zone_send(reports, OUTPUT(0, 1));
    assert_breaks(state, "unexpected output on the report stream");
    rig_zone_send(container, FROM_ZONE(DONE, .done = EMPTY));
    assert_breaks(state, "unexpected done on a container's stream");
    rig_zone_send(container, OUTPUT(0, IDM_OUTPUT_MAX + 1));
    assert_breaks(state, "too many");
    rig_zone_send(container, EXIT(0x137f));
    assert_breaks(state, "not the status");
    assert_int_equal(idm_send_bytes(container, "\xff", 1, &e), 0);
    assert_breaks(state, "not valid protobuf");
    rig_zone_send(container, EXIT(0));
    rig_zone_send(container, OUTPUT(0, 1));
    assert_breaks(state, "after a container's exit");
    call = rig_connect(EXEC);
    settle();
    rig_zone_send(rig.call, OUTPUT(0, 1));
    assert_breaks(state, "unexpected output in answer");
    start_exec();
    rig_zone_send(rig.call, FROM_ZONE(DONE, .done = EMPTY));
    assert_breaks(state, "unexpected done in answer");
    call = rig_connect(TO_WARDEN(
        CALL, .call = TO_ZONE(READ_FILE, .read_file = IDM_PART(ReadFile, read_file, .last_bytes = 4))));
    settle();
    rig_zone_send(rig.call, OUTPUT(0, 5));
    assert_breaks(state, "unexpected output in answer");
    call = rig_connect(TO_WARDEN(CALL, .call = TO_ZONE(DIAL, .dial = IDM_PART(Dial, dial, .port = 80))));
    settle();
    rig_zone_send(rig.call, FROM_ZONE(OUTPUT_END, .output_end = EMPTY));
    assert_breaks(state, "unexpected output_end in answer");
}

static void announcements_are_parsed_strictly(void **state)
{
    (void)state;
    struct announcement found;
    assert_int_equal(announcement_parse("2 8 4294967295", 14, &found, &e), 0);
    assert_true(found.header_grant == 8 && found.port == UINT32_MAX);
    const char *bad[] = {"",       "2",     "2 9",   "2 9 5 ", " 2 9 5", "2  9 5",         "2 9 5 6",
                         "2 9 -5", "2 0 5", "2 1 5", "2 9 0",  "x 9 5",  "2 9 4294967296", "1 9 5"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(announcement_parse(bad[i], strlen(bad[i]), &found, &e), -1);
    assert_mentions(e.text, "layout 1");
    assert_int_equal(announcement_parse("2 9 5\0x", 7, &found, &e), -1);
}

static void logs_wait_for_their_rate(void **state)
{
    (void)state;
    rig_tell(&control, CONTROL(.log_rate = 10 * CHUNK + CHUNK / 2));
    expect_status(LINK(UP));
    for (size_t sent = 0; sent < 13; settle())
        rig_zone_send(container, OUTPUT(sent++, CHUNK));
    assert_logged(10, false);
    assert_true(ask_quota_hits()->log_rate > 0);
    pass_ms(200);
    assert_logged(12, false);
    pass_ms(100);
    assert_logged(13, false);
}

static void a_flood_of_the_console_waits_too(void **state)
{
    (void)state;
    char line[2001] = "";
    memset(line, 'x', sizeof line - 1);
    while (rig.console->out_cons == rig.console->out_prod) {
        assert_true(rig.console->out_prod < 3 * MIB);
        rig_console_write(line);
        console_drain(warden);
    }
    assert_true(rig.console->out_cons > MIB && ask_quota_hits()->console_rate == 1);
    pass_ms(100);
    assert_int_equal(rig.console->out_cons, rig.console->out_prod);
}

/* protobuf-c calls itself for each nested message, so the schema is what bounds its stack. */
static void assert_nests_within(const ProtobufCMessageDescriptor *type, int levels)
{
    assert_true(levels > 0);
    for (unsigned i = 0; i < type->n_fields; i++)
        if (type->fields[i].type == PROTOBUF_C_TYPE_MESSAGE)
            assert_nests_within(type->fields[i].descriptor, levels - 1);
}

static void a_zone_cannot_nest_messages_at_will(void **state)
{
    (void)state;
    assert_nests_within(&hedge__idm__from_zone__descriptor, 4);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(heartbeats_are_quiet_until_they_stop),
        TEST(events_are_rate_limited),
        TEST(processes_leave_room_for_other_events),
        TEST(untold_processes_stop_at_the_largest_count),
        TEST(exits_outlive_the_warden_until_forgotten),
        TEST(a_hold_outlasts_its_connection_for_a_while),
        TEST(a_renewed_hold_stays),
        TEST(a_lasting_hold_needs_no_renewal),
        TEST(finish_overrules_holds),
        TEST(a_new_warden_salvages_a_dead_zone),
        TEST(a_full_disk_holds_output_back),
        TEST(stopping_quiesces_or_gives_up),
        TEST(an_early_call_waits_and_its_answer_is_cleaned),
        TEST(calls_push_back_both_ways),
        TEST(calls_are_limited_and_reset_by_closing),
        TEST(violations_break_the_link),
        TEST(logs_wait_for_their_rate),
        TEST(a_flood_of_the_console_waits_too),
        cmocka_unit_test(a_zone_cannot_nest_messages_at_will),
        cmocka_unit_test(announcements_are_parsed_strictly),
    };
    return cmocka_run_group_tests_name("warden-logic", tests, NULL, NULL);
}
