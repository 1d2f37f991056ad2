/* Endpoints as users write them, and the policy as it applies to a dial. */
#include "daemon/network/network.h"
#include "lib/endpoint.h"
#include "network/filter/policy.h"
#include "tests/unit/lib-testing.h"

static void endpoints_are_read_in_any_letter_case(void **state)
{
    (void)state;
    struct endpoint endpoint;
    struct err e;
    assert_int_equal(endpoint_parse("DB:80=[FD00::1]:5432", &endpoint, &e), 0);
    assert_string_equal(endpoint.name, "db");
    assert_int_equal(endpoint.port, 80);
    assert_string_equal(address_format(&endpoint.target.address).text, "fd00::1");
    assert_int_equal(endpoint.target.first_port, 5432);
    assert_int_equal(endpoint_parse("agent:1=UNIX:/run/A=b.sock", &endpoint, &e), 0);
    assert_string_equal(endpoint.path, "/run/A=b.sock");
    assert_int_equal(endpoint_parse("api.example.org:443", &endpoint, &e), 0);
    assert_string_equal(endpoint.target.name, "api.example.org");
}

static void bad_endpoints_are_quoted(void **state)
{
    (void)state;
    char *bad[] = {"",
                   "db",
                   "db:0",
                   "db:1-2",
                   "10.0.0.1:80",
                   "localhost:80=a:1",
                   "*.a.org:80",
                   "db:80/udp",
                   "db:80=",
                   "db:80=host",
                   "db:80=10.0.0.0/8:80",
                   "db:80=*:80",
                   "db:80=deny a:1",
                   "db:80=unix:relative",
                   "a\n1.2.3.4 b:80=c:1"};
    struct err e;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(endpoint_parse(bad[i], &(struct endpoint){0}, &e), -1);
        assert_contains(e.text, "the endpoint \"");
    }
    Hedge__V1__Dialling dialling = HEDGE__V1__DIALLING__INIT;
    dialling.endpoints = (char *[]){"db:1=a:1", "DB:2=b:2"}, dialling.n_endpoints = 2;
    assert_int_equal(network_check_dialling(&dialling, &e), -1);
    assert_string_equal(e.text, "two endpoints have the name db");
}

static void assert_verdict(char *of_node, char *own, const char *address, enum reason guard,
                           const char *expected)
{
    Hedge__V1__Policy lists[] = {HEDGE__V1__POLICY__INIT, HEDGE__V1__POLICY__INIT};
    lists[0].egress = &of_node, lists[0].n_egress = of_node != NULL;
    lists[1].egress = &own, lists[1].n_egress = own != NULL;
    Hedge__Net__NodeRules node = HEDGE__NET__NODE_RULES__INIT;
    node.policy = &lists[0], node.access = (char *[]){"127.0.0.2:443"}, node.n_access = 1;
    Hedge__Net__Rules rules = HEDGE__NET__RULES__INIT;
    rules.policy = &lists[1];
    Hedge__Net__Filter filter = HEDGE__NET__FILTER__INIT;
    filter.node = &node, filter.rules = &rules;
    scoped(policy_free) struct policy policy = {0};
    struct destination to = {.name = "a.example.org", .port = 443, .guard = guard};
    struct err e;
    assert_true(address_parse(address, &to.address) && policy_read(&filter, &policy, &e) == 0);
    uint32_t decided_by = 0;
    bool is_allowed = policy_allows_dial(&policy, &to, &decided_by);
    scoped_free char *verdict =
        xasprintf("%s: %s", is_allowed ? "yes" : "no",
                  decided_by < REASON_COUNT ? policy_reason_label(decided_by) : "a rule");
    assert_string_equal(verdict, expected);
}

static void a_dial_needs_the_consent_of_both_lists(void **state)
{
    (void)state;
    assert_verdict(NULL, NULL, "192.0.2.1", 0, "yes: default");
    assert_verdict("192.0.2.0/25", "*.example.org:443", "192.0.2.127", 0, "yes: a rule");
    assert_verdict("192.0.2.0/25", "*", "192.0.2.128", 0, "no: node: no rule allows it");
    assert_verdict("deny 192.0.2.0/24", "a.example.org", "192.0.2.1", 0, "no: a rule");
    assert_verdict(NULL, "*:443/udp", "192.0.2.1", 0, "no: no rule allows it");
    assert_verdict(NULL, "*:444-500", "192.0.2.1", 0, "no: no rule allows it");
    assert_verdict(NULL, "::/0", "192.0.2.1", 0, "no: no rule allows it");
    assert_verdict(NULL, "0.0.0.0/0", "fd00::1", 0, "no: no rule allows it");
    assert_verdict(NULL, "fd00::/8", "fd00::1", 0, "yes: a rule");
    assert_verdict("*", "*", "127.0.0.1", REASON_NODE_SERVICE, "no: service of the node");
    assert_verdict(NULL, NULL, "127.0.0.2", REASON_NODE_SERVICE, "yes: a rule");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(endpoints_are_read_in_any_letter_case),
        cmocka_unit_test(bad_endpoints_are_quoted),
        cmocka_unit_test(a_dial_needs_the_consent_of_both_lists),
    };
    return cmocka_run_group_tests_name("net-dial", tests, NULL, NULL);
}
