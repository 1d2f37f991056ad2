/* CNI configurations, what plugins are told, resolvers, and the checks on a network's settings. */
#include "daemon/network/names.h"
#include "daemon/network/network.h"
#include "network/capabilities.h"
#include "tests/unit/lib-testing.h"
#include "tools/zonectl/ports.h"

static struct err e;
static struct settings settings;

static json_t *parse(const char *text)
{
    scoped_free char *copy = xstrdup(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    return json_loads(copy, 0, NULL);
}

static void assert_json(const json_t *actual, const char *expected)
{
    json_auto_t *wanted = parse(expected);
    scoped_free char *text = json_dumps(actual, 0);
    if (!json_equal(actual, wanted))
        fail_msg("%s is not %s", text, expected);
}

static void the_first_file_by_name_counts(void **state)
{
    (void)state;
    assert_null(configuration_load(&settings, &e));
    assert_int_equal(e.code, ENODATA);
    assert_int_equal(dir_make("net.d/00.conf", 0700, &e), 0);
    scratch_write("net.d/05.conflist.bak", "old");
    scratch_write("net.d/30.json", "later");
    scratch_write("net.d/20.conf", "\xef\xbb\xbf{\r\n\"name\": \"n\", \"type\": \"a\", \"mtu\": 9}\r\n");
    json_auto_t *single = configuration_load(&settings, &e);
    assert_json(single, "[{'name': 'n', 'cniVersion': '', 'type': 'a', 'mtu': 9}]");
    scratch_write("net.d/10.conflist",
                  "{\"name\": \"m\", \"cniVersion\": \"1.0.0\", "
                  "\"plugins\": [{\"type\": \"a\", \"name\": \"own\"}, {\"type\": \"a\"}]}");
    json_auto_t *list = configuration_load(&settings, &e);
    assert_json(list, "[{'name': 'm', 'cniVersion': '1.0.0', 'type': 'a'},"
                      " {'name': 'm', 'cniVersion': '1.0.0', 'type': 'a'}]");
}

static void a_bad_file_is_named_and_never_passed_over(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "line 1: "},
        {"{\n\"name\": \"n\",\n}", "line 3: "},
        {"[]", "has no \"name\""},
        {"{\"name\": \"n\"}", "has no \"type\""},
        {"{\"name\": \"n\", \"plugins\": []}", "not a list of 1 to 32"},
        {"{\"name\": \"n\", \"plugins\": [7]}", "has no \"type\""},
        {"{\"name\": \"n\", \"type\": \"b\"}", "the CNI plugin \"b\" is not in absent:."},
        {"{\"name\": \"n\", \"type\": \"./a\"}", "the CNI plugin \"./a\" is not in"},
    };
    assert_int_equal(dir_make("net.d", 0700, &e), 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scratch_write("net.d/01.conf", cases[i][0]);
        assert_null(configuration_load(&settings, &e));
        assert_int_not_equal(e.code, ENODATA);
        assert_contains(e.text, "net.d/01.conf: ");
        assert_contains(e.text, cases[i][1]);
    }
}

static void plugins_get_only_what_they_ask_for(void **state)
{
    (void)state;
    Hedge__V1__Pair pair = HEDGE__V1__PAIR__INIT, *pairs[] = {&pair};
    Hedge__V1__Dns dns = HEDGE__V1__DNS__INIT;
    scoped(ports_free) Hedge__V1__Network network = HEDGE__V1__NETWORK__INIT;
    pair.name = "kubernetes.io/egress-bandwidth", pair.value = "1.5Mi";
    dns.servers = (char *[]){"10.0.0.10"}, dns.n_servers = 1;
    network.annotations = network.cni_args = pairs, network.n_annotations = network.n_cni_args = 1;
    network.dns = &dns;
    assert_int_equal(option_publish("[::1]:80:8080/UDP", &network, &e), 0);
    json_auto_t *plugins =
        parse("[{'capabilities': {'dns': false, 'other': true}},"
              " {'capabilities': {'dns': true, 'portMappings': true}},"
              " {'capabilities': {'bandwidth': true, 'io.kubernetes.cri.pod-annotations': true}}]");
    assert_int_equal(capabilities_apply(plugins, &network, &e), 0);
    assert_null(json_object_get(json_array_get(plugins, 0), "runtimeConfig"));
    assert_json(json_object_get(json_array_get(plugins, 1), "runtimeConfig"),
                "{'dns': {'servers': ['10.0.0.10'], 'searches': [], 'options': []}, 'portMappings':"
                " [{'hostPort': 80, 'containerPort': 8080, 'protocol': 'udp', 'hostIP': '::1'}]}");
    assert_json(json_object_get(json_array_get(plugins, 2), "runtimeConfig"),
                "{'bandwidth': {'egressRate': 1572864, 'egressBurst': 4294967295},"
                " 'io.kubernetes.cri.pod-annotations': {'kubernetes.io/egress-bandwidth': '1.5Mi'}}");
    scoped_free char *arguments = capabilities_arguments(&network);
    assert_string_equal(arguments, "IgnoreUnknown=1;kubernetes.io/egress-bandwidth=1.5Mi");

    static char *const bad_rates[] = {"", "fast", "10", "10Mbit", "10K", "2P", "nan", "-1M"};
    for (size_t i = 0; i < COUNT_OF(bad_rates); i++) {
        pair.value = bad_rates[i];
        assert_int_equal(capabilities_apply(plugins, &network, &e), -1);
        assert_contains(e.text, "is not a quantity from 1k to 1P");
    }
}

static void ports_are_read_as_docker_reads_them(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"8080:80", "=1 |8080|80|tcp"},
        {"127.0.0.1:53:5353/udp", "=1 127.0.0.1|53|5353|udp"},
        {"[fd00::1]:1-3:11-13/sctp", "=3 fd00::1|3|13|sctp"},
        {"::1:80:80", "=1 ::1|80|80|tcp"},
        {":80:80", "=1 |80|80|tcp"},
        {"80", "does not name both"},
        {"", "does not name both"},
        {"127.0.0.1::80", "does not name both"},
        {"localhost:80:80", "\"localhost\" is not an IP address"},
        {"[:80:80", "is not an IP address"},
        {"0:80", "65535"},
        {"80:65536", "65535"},
        {"9-8:9-8", "65535"},
        {"80-81:80", "differ in length"},
        {"1-2000:1-2000", "at most 1024"},
        {"80:80/icmp", "\"icmp\" is not tcp, udp or sctp"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scoped(ports_free) Hedge__V1__Network network = HEDGE__V1__NETWORK__INIT;
        if (option_publish(cases[i][0], &network, &e) == 0 && network_check(&network, &e) == 0) {
            const Hedge__V1__PortMapping *last = network.ports[network.n_ports - 1];
            err_record(&e, 0, "=%zu %s|%u|%u|%s", network.n_ports, last->node_address, last->node_port,
                       last->zone_port, last->protocol);
        }
        assert_contains(e.text, cases[i][1]);
    }
}

static void settings_cannot_add_lines_or_arguments(void **state)
{
    (void)state;
    Hedge__V1__Network network = HEDGE__V1__NETWORK__INIT;
    Hedge__V1__Dns dns = HEDGE__V1__DNS__INIT;
    Hedge__V1__Pair pair = HEDGE__V1__PAIR__INIT, *pairs[] = {&pair};
    dns.searches = (char *[]){"a\nnameserver 10.0.0.1"}, dns.n_searches = 1;
    network.dns = &dns;
    assert_int_equal(network_check(&network, &e), -1);
    assert_contains(e.text, "is not one word");
    network.dns = NULL;
    pair.name = "K8S_POD_NAME", pair.value = "a;IP=10.0.0.1";
    network.cni_args = pairs, network.n_cni_args = 1;
    assert_int_equal(network_check(&network, &e), -1);
    assert_contains(e.text, "the CNI argument \"K8S_POD_NAME\"");
}

static void a_zone_gets_resolvers_that_it_can_reach(void **state)
{
    (void)state;
    size_t servers = 0;
    scoped_free char *kept = resolver_without_loopback(
        "# made\nnameserver 127.0.0.53\nnameserver ::1\nnameserver\t10.0.0.1\n\nsearch a b", &servers);
    assert_string_equal(kept, "nameserver\t10.0.0.1\nsearch a b\n");
    assert_int_equal(servers, 1);

    Hedge__V1__Zone info = HEDGE__V1__ZONE__INIT;
    Hedge__V1__Network network = HEDGE__V1__NETWORK__INIT;
    Hedge__V1__Dns dns = HEDGE__V1__DNS__INIT;
    dns.servers = (char *[]){"10.0.0.10", "fd00::a"}, dns.n_servers = 2;
    dns.searches = (char *[]){"a.local", "local"}, dns.n_searches = 2;
    dns.options = (char *[]){"ndots:5"}, dns.n_options = 1;
    network.dns = &dns, info.network = &network;
    scoped_free char *given = network_resolver_text(&(struct zone){.info = &info});
    assert_string_equal(given,
                        "search a.local local\nnameserver 10.0.0.10\nnameserver fd00::a\noptions ndots:5\n");
}

static int set_up(void **state)
{
    static char *plugin_directories[] = {"absent", ".", NULL};
    settings.network.cni_config_directory = "net.d";
    settings.network.cni_plugin_directories = plugin_directories;
    assert_int_equal(scratch_enter(state), 0);
    scratch_write("a", "");
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_file_by_name_counts),
        cmocka_unit_test(a_bad_file_is_named_and_never_passed_over),
        cmocka_unit_test(plugins_get_only_what_they_ask_for),
        cmocka_unit_test(ports_are_read_as_docker_reads_them),
        cmocka_unit_test(settings_cannot_add_lines_or_arguments),
        cmocka_unit_test(a_zone_gets_resolvers_that_it_can_reach),
    };
    return cmocka_run_group_tests(tests, set_up, scratch_leave);
}
