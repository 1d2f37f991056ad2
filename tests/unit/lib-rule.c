#include "lib/rule.h"
#include "tests/unit/lib-testing.h"

static struct err e;
static struct rule rule;

static void rules_have_one_spelling(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"*", "allow *"},
        {" DENY\t*/UDP\r\n", "deny */udp"},
        {"10.1.2.3/32:443", "allow 10.1.2.3:443"},
        {"allow 0.0.0.0/0:1-65535/sctp", "allow 0.0.0.0/0:1-65535/sctp"},
        {"10.0.0.0/8/icmp", "allow 10.0.0.0/8/icmp"},
        {"FD00:0::/8", "allow fd00::/8"},
        {"[::1]", "allow ::1"},
        {"[fd00::/8]:53-53/tcp", "allow [fd00::/8]:53/tcp"},
        {"*.Example.ORG.:443", "allow *.example.org:443"},
        {"deny _a-1.b", "deny _a-1.b"},
        {"db.", "allow db."},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (rule_parse(cases[i][0], &rule, &e) < 0)
            fail_msg("%s", e.text);
        assert_string_equal(rule_format(&rule).text, cases[i][1]);
    }
}

static void a_bad_rule_is_quoted_with_its_fault(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "not of the form"},
        {"allow", "not of the form"},
        {"permit 10.0.0.1", "not of the form"},
        {"https://example.org", "not of the form"},
        {"deny all", "\"all\" is not *"},
        {"10.0.0.256", "not an IP address"},
        {"deny 10.0.0.1-10.0.0.9", "neither a name nor a range"},
        {"deny 10.0.0.0-255", "neither a name nor a range"},
        {"*.10.0", "neither a name nor a range"},
        {"10.0.0", "not an IP address"},
        {"010.0.0.1", "not an IP address"},
        {":80", "not an IP address"},
        {"::ffff:10.0.0.1", "not an IP address"},
        {"10.1.2.3/8", "its range starts at 10.0.0.0"},
        {"10.0.0.0/", "prefix length"},
        {"fd00::/129", "from 0 to 128"},
        {"[fd00::1:80", "[fd00::/8]:443"},
        {"*:0", "its port"},
        {"*:90-80", "its port"},
        {"*:http", "its port"},
        {"*:80/icmp", "icmp has no ports"},
        {"*/gre", "its protocol"},
        {"a.*.org", "not a name such as"},
        {"a..org", "not a name such as"},
        {"*.", "not a name such as"},
        {"b\303\274cher.org", "not a name such as"},
        {"deny example.org:80", "without port or protocol"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(rule_parse(cases[i][0], &rule, &e), -1);
        assert_contains(e.text, cases[i][0]);
        assert_contains(e.text, cases[i][1]);
    }
    scoped_free char *long_name = xasprintf("%0250d.example.org", 0), *longer = xasprintf("%0400d", 0);
    assert_int_equal(rule_parse(long_name, &rule, &e), -1);
    assert_contains(e.text, "limit of 253");
    assert_int_equal(rule_parse(longer, &rule, &e), -1);
    assert_contains(e.text, "limit of 300");
    assert_int_equal(rules_check(NULL, RULES_MAX + 1, false, &e), -1);
}

static void a_wildcard_stands_for_whole_labels(void **state)
{
    (void)state;
    assert_int_equal(rule_parse("*.example.org", &rule, &e), 0);
    assert_true(rule_matches_name(&rule, "a.example.org") && rule_matches_name(&rule, "a.b.example.org"));
    assert_false(rule_matches_name(&rule, "example.org") || rule_matches_name(&rule, "badexample.org") ||
                 rule_matches_name(&rule, "a?example.org") || rule_matches_name(&rule, "a.example.org.net"));
}

static void whatever_parses_is_formatted_to_the_same_rule(void **state)
{
    (void)state;
    static const char *const parts[] = {"deny ", "*", ".", "a", "10.0.0.0", "fd00::", "[",
                                        "]",     ":", "/", "8", "-",        "tcp",    "icmp"};
    size_t parsed = 0;
    for (int round = 0; round < 200000; round++) {
        char text[128] = "", *end = text;
        for (uint32_t count = seeded_below(8); count > 0; count--)
            end = stpcpy(end, parts[seeded_below(COUNT_OF(parts))]);
        if (rule_parse(text, &rule, &e) < 0)
            continue;
        struct rule_text first = rule_format(&rule);
        if (rule_parse(first.text, &rule, &e) < 0)
            fail_msg("from \"%s\": %s", text, e.text);
        assert_string_equal(rule_format(&rule).text, first.text);
        parsed++;
    }
    assert_true(parsed > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_have_one_spelling),
        cmocka_unit_test(a_bad_rule_is_quoted_with_its_fault),
        cmocka_unit_test(a_wildcard_stands_for_whole_labels),
        cmocka_unit_test(whatever_parses_is_formatted_to_the_same_rule),
    };
    return cmocka_run_group_tests_name("lib-rule", tests, NULL, NULL);
}
