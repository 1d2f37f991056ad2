/* How zonectl shows times, statuses, tables, JSON, consoles and logs. */
#include "lib/message.h"
#include "lib/units.h"
#include "proto/images.pb-c.h"
#include "tests/unit/lib-testing.h"
#include "tools/zonectl/format.h"
#include "tools/zonectl/json.h"
#include "tools/zonectl/log-lines.h"
#include "tools/zonectl/table.h"

#define NOW (1700000000 * NS_PER_S)

static void times_are_read_in_dockers_forms(void **state)
{
    (void)state;
    setenv("TZ", "CET-1", true);
    static const char *const cases[][2] = {
        {"10m", "2023-11-14T22:03:20.000000000Z"},
        {"1.5h", "2023-11-14T20:43:20.000000000Z"},
        {"1700000000.25", "2023-11-14T22:13:20.250000000Z"},
        {"2024-02-29T12:00:00.000000007Z", "2024-02-29T12:00:00.000000007Z"},
        {"2024-02-29T12:00:00-02:30", "2024-02-29T14:30:00.000000000Z"},
        {"2024-02-29 12:00", "2024-02-29T11:00:00.000000000Z"},
        {"2024-02-29", "2024-02-28T23:00:00.000000000Z"},
        {"", "refused"},
        {"yesterday", "refused"},
        {"01/02/2024", "refused"},
        {"2024-02-29T", "refused"},
        {"1700000000000", "refused"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err e;
        uint64_t time = 0;
        int result = time_parse(cases[i][0], NOW, &time, &e);
        assert_string_equal(result < 0 ? "refused" : format_time(time).text, cases[i][1]);
    }
}

static void statuses_read_like_dockers(void **state)
{
    (void)state;
    Hedge__V1__Zone zone = HEDGE__V1__ZONE__INIT;
    Hedge__V1__Container container = HEDGE__V1__CONTAINER__INIT;
    Hedge__V1__Exit exit = {.code = 137, .reason = "Error"};
    assert_string_equal(format_status(&zone, &container, NOW).text, "Starting");
    container.state = HEDGE__V1__CONTAINER__STATE__RUNNING;
    container.started_at = NOW - 200 * NS_PER_S;
    assert_string_equal(format_status(&zone, &container, NOW).text, "Up 3 minutes");
    zone.state = HEDGE__V1__ZONE__STATE__UNRESPONSIVE;
    assert_string_equal(format_status(&zone, &container, 0).text, "Up Less than a second (unresponsive)");
    container.state = HEDGE__V1__CONTAINER__STATE__EXITED;
    container.exited_at = NOW - 2 * NS_PER_S;
    container.exit = &exit;
    assert_string_equal(format_status(&zone, &container, NOW).text, "Exited (137) 2 seconds ago");
    exit.reason = "OOMKilled";
    assert_string_equal(format_status(&zone, &container, NOW).text, "Exited (137) 2 seconds ago (OOMKilled)");
    assert_string_equal(format_age(0, NOW).text, "53 years");
}

static void tables_align_characters_and_disarm_text(void **state)
{
    (void)state;
    ProtobufCBinaryData args[] = {message_bytes("\u00e9\033"), message_bytes("\u00fc\u00fc\u00fc")};
    Hedge__V1__Process process = {.n_args = COUNT_OF(args), .args = args};
    scoped_free char *cut = format_command(&process, 5), *whole = format_command(&process, 6);
    scoped(table_free) struct table table = table_make((const char *[]){"A", "B", NULL});
    table_add(&table, "%s", cut);
    table_add(&table, "x\n");
    table_add(&table, "%s", whole);
    table_add(&table, "%s", "");
    scoped_free char *text = table_render(&table);
    assert_string_equal(text,
                        "A          B\n\"\u00e9? \u00fc\u2026\"    x?\n\"\u00e9? \u00fc\u00fc\u00fc\"\n");
}

static void json_follows_the_schema(void **state)
{
    (void)state;
    ProtobufCBinaryData arg = {4, (uint8_t *)"a\0\xff\""};
    Hedge__V1__Process process = HEDGE__V1__PROCESS__INIT;
    process.n_args = 1;
    process.args = &arg;
    Hedge__V1__Container container = HEDGE__V1__CONTAINER__INIT;
    container.process = &process;
    container.created_at = NOW;
    container.memory_limit = UINT64_MAX;
    json_auto_t *json = message_json(&container);
    scoped_free char *text = json_dumps(json, JSON_COMPACT | JSON_ENSURE_ASCII);
    assert_int_equal(json_object_size(json), container.base.descriptor->n_fields);
    assert_contains(text, "{\"name\":\"\",\"state\":\"starting\",");
    assert_contains(text, "\"args\":[\"a\\u0000\\uFFFD\\\"\"],\"env\":[],");
    assert_contains(text, "\"privileged\":false,\"memory_limit\":1.8");
    assert_contains(text, "\"created_at\":\"2023-11-14T22:13:20.000000000Z\",\"started_at\":null");
    assert_contains(text, "\"exit\":null");
}

static void assert_convertible(const ProtobufCMessageDescriptor *type)
{
    scoped_free ProtobufCMessage *blank = xcalloc(1, type->sizeof_message);
    protobuf_c_message_init(type, blank);
    json_auto_t *json = message_json(blank);
    assert_int_equal(json_object_size(json), type->n_fields);
    for (const ProtobufCFieldDescriptor *field = type->fields; field < type->fields + type->n_fields; field++)
        /* A batch holds the type that holds it. */
        if (field->type == PROTOBUF_C_TYPE_MESSAGE && type != &hedge__v1__output_batch__descriptor)
            assert_convertible(field->descriptor);
}

static void json_knows_every_type_that_the_api_answers_with(void **state)
{
    (void)state;
    const ProtobufCServiceDescriptor *services[] = {&hedge__v1__zones__descriptor,
                                                    &hedge__v1__images__descriptor};
    for (size_t s = 0; s < COUNT_OF(services); s++)
        for (unsigned m = 0; m < services[s]->n_methods; m++)
            assert_convertible(services[s]->methods[m].output);
}

static void escaping_does_not_depend_on_where_pieces_end(void **state)
{
    (void)state;
    static const uint8_t bytes[] = "?\u20ac\t\033[2J\0\xc2\x9b\xff\U0001F600\r\n\xe2\x82";
    for (size_t split = 0; split < sizeof bytes; split++) {
        struct escaper escaper = {0};
        scoped_free char *first = escaper_feed(&escaper, bytes, split, false);
        scoped_free char *second = escaper_feed(&escaper, bytes + split, sizeof bytes - 1 - split, true);
        scoped_free char *both = xasprintf("%s%s", first, second);
        assert_string_equal(both, "?\u20ac\t\\x1b[2J\\x00\\xc2\\x9b\\xff\U0001F600\n\\xe2\\x82");
    }
}

static void collect(const Hedge__V1__Output *output, void *text)
{
    memcpy(strchr(text, '\0'), log_bytes(output)->data, log_bytes(output)->len);
}

static const char *last_lines(const char *text, uint32_t lines)
{
    const char *start = strchr(text, '\0');
    for (; lines > 0 && start > text; lines--)
        for (start--; start > text && start[-1] != '\n';)
            start--;
    return start;
}

static void the_tail_is_the_last_lines_however_the_log_is_cut(void **state)
{
    (void)state;
    for (int round = 0; round < 2000; round++) {
        char log[41] = "", shown[sizeof log] = "";
        size_t size = seeded_below(sizeof log);
        for (size_t i = 0; i < size; i++)
            log[i] = (char)(seeded_below(3) ? 'a' + i % 26 : '\n');
        uint32_t lines = seeded_below(8);
        struct log_tail tail;
        log_tail_init(&tail, lines);
        for (size_t at = 0; at < size;) {
            Hedge__V1__Output output = HEDGE__V1__OUTPUT__INIT;
            output.kind_case = at % 2 ? HEDGE__V1__OUTPUT__KIND_OUTPUT : HEDGE__V1__OUTPUT__KIND_ERROR_OUTPUT;
            *log_bytes(&output) = (ProtobufCBinaryData){seeded_below(size - at + 1), (uint8_t *)log + at};
            log_tail_add(&output, &tail);
            at += log_bytes(&output)->len;
        }
        log_tail_drain(&tail, collect, shown);
        assert_string_equal(shown, last_lines(log, lines));
    }
}

static void a_line_is_stamped_once(void **state)
{
    (void)state;
    bool mid_line = true;
    scoped_free uint8_t *stamped = log_stamp(message_bytes("end\n\nstart"), NOW, &mid_line).data;
    static const char expected[] =
        "end\n2023-11-14T22:13:20.000000000Z \n2023-11-14T22:13:20.000000000Z start";
    assert_memory_equal(stamped, expected, strlen(expected));
    assert_true(mid_line);
}

static void json_shows_a_pods_confinement(void **state)
{
    (void)state;
    Hedge__V1__Confinement confinement = HEDGE__V1__CONFINEMENT__INIT;
    confinement.oom_score_adj = -997;
    confinement.call_filter = (ProtobufCBinaryData){2, (uint8_t[]){6, 255}};
    json_auto_t *json = message_json(&confinement);
    assert_string_equal(json_string_value(json_object_get(json, "call_filter")), "06ff");
    assert_int_equal(json_integer_value(json_object_get(json, "oom_score_adj")), -997);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_shows_a_pods_confinement),
        cmocka_unit_test(times_are_read_in_dockers_forms),
        cmocka_unit_test(statuses_read_like_dockers),
        cmocka_unit_test(tables_align_characters_and_disarm_text),
        cmocka_unit_test(json_follows_the_schema),
        cmocka_unit_test(json_knows_every_type_that_the_api_answers_with),
        cmocka_unit_test(escaping_does_not_depend_on_where_pieces_end),
        cmocka_unit_test(the_tail_is_the_last_lines_however_the_log_is_cut),
        cmocka_unit_test(a_line_is_stamped_once),
    };
    return cmocka_run_group_tests_name("cli-format", tests, NULL, NULL);
}
