/* Errors, units, text, signal names and spelling. */
#include <signal.h>

#include "lib/signals.h"
#include "lib/spelling.h"
#include "lib/units.h"
#include "tests/unit/lib-testing.h"

static struct err e;

static void errors_gather_context(void **state)
{
    (void)state;
    assert_int_equal(err_code(&e, ENOSPC, "open %s", "disk"), -1);
    assert_int_equal(err_wrap(&e, "create web"), -1);
    assert_string_equal(e.text, "create web: open disk: No space left on device");
    assert_int_equal(e.code, ENOSPC);
    err_record(&e, 0, "[%.6s]", e.text);
    assert_string_equal(e.text, "[create]");
    assert_int_equal(e.code, EIO);
}

static void long_context_never_pushes_out_the_cause(void **state)
{
    (void)state;
    for (int width = 900; width < 1100; width++) {
        err_record(&e, EINVAL, "the cause");
        err_prepend(&e, "%*s", width, "x");
        err_prepend(&e, "%*s", width, "y");
        assert_contains(e.text, ": the cause");
    }
}

static void quantities_are_read_as_written(void **state)
{
    (void)state;
    static const struct {
        int (*parse)(const char *, uint64_t *, struct err *);
        const char *text;
        uint64_t value;
    } cases[] = {
        {size_parse, "4096", 4096},         {size_parse, "512m", 512 * MIB},
        {size_parse, "1.5GiB", 1536 * MIB}, {size_parse, "64 Mi", 64 * MIB},
        {size_parse, "1KB", KIB},           {duration_parse, "2", 2000},
        {duration_parse, "250ms", 250},     {duration_parse, "1.5h", 5400000},
        {duration_parse, "0.05s", 50},
    };
    uint64_t value = 0;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(cases[i].parse(cases[i].text, &value, &e), 0);
        assert_int_equal(value, cases[i].value);
    }
    static const char *const bad[] = {
        "", "m", "-1", "1.", "1,5m", "1x", "18446744073709551616", "99999999999999999m"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(size_parse(bad[i], &value, &e), -1);
        assert_int_equal(duration_parse(bad[i], &value, &e), -1);
        assert_int_equal(number_parse(bad[i], 0, UINT64_MAX, &value, &e), -1);
    }
    assert_int_equal(number_parse("33", 1, 32, &value, &e), -1);
    assert_string_equal(e.text, "\"33\" is not a whole number from 1 to 32");
}

static void formatted_sizes_read_back_within_a_tenth(void **state)
{
    (void)state;
    assert_string_equal(size_format(0).text, "0 B");
    assert_string_equal(size_format(UINT64_MAX).text, "16.0 EiB");
    for (int round = 0; round < 2000; round++) {
        uint64_t size = (uint64_t)seeded_below(1 << 20) << seeded_below(28), read = 0;
        assert_int_equal(size_parse(size_format(size).text, &read, &e), 0);
        assert_in_range(read, size - size / 10, size + size / 10);
    }
}

static void only_well_formed_utf8_passes(void **state)
{
    (void)state;
    assert_true(text_is_utf8("a\u00e9\u20ac\U0001F600"));
    static const char *const bad[] = {"\x80",         "\xc0\xaf",         "\xe2\x82",
                                      "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xff"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(text_is_utf8(bad[i]));
    char hex[5];
    text_hex("\x0f\xa0", 2, hex);
    assert_string_equal(hex, "0fa0");
}

static void printable_text_holds_no_control_character(void **state)
{
    (void)state;
    assert_string_equal(text_make_printable((char[]){"\u00e9\033[2J\xc2\x9b\n"}), "\u00e9?[2J???");
    for (int round = 0; round < 2000; round++) {
        char text[17] = "";
        for (size_t i = 0; i + 1 < sizeof text; i++)
            text[i] = (char)(1 + seeded_below(255));
        assert_true(text_is_utf8(text_make_printable(text)));
        for (const uint8_t *byte = (uint8_t *)text; *byte; byte++)
            assert_true(*byte >= 0x20 && *byte != 0x7f && (*byte != 0xc2 || byte[1] >= 0xa0));
    }
}

static void signals_go_by_name_or_number(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int number; /* 0 if refused */
    } cases[] = {
        {"TERM", SIGTERM},
        {"sigterm", SIGTERM},
        {"15", SIGTERM},
        {"SIGRTMIN+3", 37},
        {"rtmax-1", 63},
        {"RTMIN", 34},
        {"64", 64},
        {"IO", SIGIO},
        {"WINCH", SIGWINCH},
        {"", 0},
        {"0", 0},
        {"65", 0},
        {"SIG", 0},
        {"SIG15", 0},
        {"RTMIN-1", 0},
        {"RTMIN+31", 0},
        {"RTMIN+", 0},
        {"TERMS", 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int number = 0;
        assert_int_equal(signal_parse(cases[i].text, &number, &e), cases[i].number ? 0 : -1);
        assert_int_equal(number, cases[i].number);
    }
}

static void spelling_finds_the_nearest_word_or_none(void **state)
{
    (void)state;
    static const char *const words[] = {"memory", "cpus", "start_timeout", "ps"};
    static const char *const cases[][2] = {{"memroy", "memory"},
                                           {"mem", "memory"},
                                           {"cpu", "cpus"},
                                           {"sp", "ps"},
                                           {"startTimeout", "start_timeout"},
                                           {"network", "-"},
                                           {"", "-"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct spelling spelling = {.typed = cases[i][0]};
        for (size_t w = 0; w < COUNT_OF(words); w++)
            spelling_consider(&spelling, words[w]);
        assert_string_equal(spelling.nearest ?: "-", cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_gather_context),
        cmocka_unit_test(long_context_never_pushes_out_the_cause),
        cmocka_unit_test(quantities_are_read_as_written),
        cmocka_unit_test(formatted_sizes_read_back_within_a_tenth),
        cmocka_unit_test(only_well_formed_utf8_passes),
        cmocka_unit_test(printable_text_holds_no_control_character),
        cmocka_unit_test(signals_go_by_name_or_number),
        cmocka_unit_test(spelling_finds_the_nearest_word_or_none),
    };
    return cmocka_run_group_tests_name("lib-text", tests, NULL, NULL);
}
