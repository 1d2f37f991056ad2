#include "lib/listen-address.h"
#include "lib/tally.h"
#include "lib/units.h"
#include "orchestrator/back-off.h"
#include "orchestrator/exposition.h"
#include "tests/unit/lib-testing.h"

#define MINUTE_MS ((uint64_t)60000)

static void pauses_double_to_a_limit_and_are_forgotten(void **state)
{
    (void)state;
    struct back_off back_off = {0};
    uint64_t now = 0;
    assert_true(back_off_allows(&back_off, now, 2 * MINUTE_MS));
    static const uint64_t pauses[] = {2, 4, 8, 8};
    for (size_t i = 0; i < COUNT_OF(pauses); i++) {
        now += pauses[i] * MINUTE_MS;
        assert_false(back_off_allows(&back_off, now - 1, 2 * MINUTE_MS));
        assert_true(back_off_allows(&back_off, now, 2 * MINUTE_MS));
    }
    assert_true(back_off_allows(&back_off, now + 30 * MINUTE_MS, 2 * MINUTE_MS));
    assert_int_equal(back_off.pause_ms, 2 * MINUTE_MS);
}

static void a_label_stays_text_and_buckets_add_up(void **state)
{
    (void)state;
    scoped_free char *text = NULL;
    size_t size = 0, count = 0;
    struct exposition to = {.out = open_memstream(&text, &size)};
    expose_family(&to, "things_total", "Things.");
    expose_sample(&to, labels_of("a", "\"} 1\n\\\xff", "b", ""), (double)(1024 * GIB));
    tally_add("kind", "name", "OK", 5 * NS_PER_MS);
    tally_add("kind", "name", "Unknown", 0);
    tally_add("kind", "name", "OK", 1000 * NS_PER_S);
    expose_family(&to, "wait_duration_seconds", "Waits.");
    expose_histogram(&to, NULL, tally_list(&count)[0]);
    assert_int_equal(fclose(to.out), 0);
    assert_int_equal(count, 2);
    assert_contains(text, "counter\nhedge_things_total{a=\"\\\"} 1?\\\\?\",b=\"\"} 1099511627776\n");
    assert_contains(text, "histogram\nhedge_wait_duration_seconds_bucket{le=\"0.005\"} 1\n");
    assert_contains(text, "{le=\"600\"} 1\nhedge_wait_duration_seconds_bucket{le=\"+Inf\"} 2\n");
    assert_contains(text, "_sum 1000.005\nhedge_wait_duration_seconds_count 2\n");
}

static void an_address_needs_a_port_and_no_lookup(void **state)
{
    (void)state;
    union listen_address address;
    struct err e;
    assert_int_equal(listen_address_parse("127.0.0.1:9779", &address, &e), 0);
    assert_int_equal(address.ipv4.sin_addr.s_addr, htonl(INADDR_LOOPBACK));
    assert_int_equal(listen_address_parse("[::1]:80", &address, &e), 0);
    assert_true(IN6_IS_ADDR_LOOPBACK(&address.ipv6.sin6_addr) && address.ipv6.sin6_port == htons(80));
    static const char *const wrong[] = {"",      ":80",    "9779",         "[:80",
                                        "[]:80", "::1:80", "localhost:80", "0.0.0.0:0"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(listen_address_parse(wrong[i], &address, &e), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pauses_double_to_a_limit_and_are_forgotten),
        cmocka_unit_test(a_label_stays_text_and_buckets_add_up),
        cmocka_unit_test(an_address_needs_a_port_and_no_lookup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
