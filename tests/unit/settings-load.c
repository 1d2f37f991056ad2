/* zoned's settings, and through them lib/config. */
#include "lib/config.h"
#include "lib/driver-settings.h"
#include "lib/gpu-partitions.h"
#include "lib/gpu.h"
#include "lib/settings.h"
#include "tests/unit/lib-testing.h"

static struct err e;
static const char sample[] =
    "state_directory: /srv/hedge\n"
    "zones:\n  memory: 1.5G # a comment\n  cpus: \"2\"\n"
    "heartbeat: {interval: 250ms, deadline: 2}\n"
    "registries:\n"
    "  Docker.IO:\n    mirrors: &both\n      - https://a.example\n      - http://b.example/v\n"
    "  localhost:5000:\n    Plain_HTTP: TRUE\n    ca_file: /ca.pem\n    mirrors: *both\n"
    "  one.example: {mirrors: 'https://c.example'}\n"
    "  bare.example:\n";

static int load(struct settings *settings, const char *text)
{
    scratch_write("h.yaml", text);
    return settings_load(settings, "h.yaml", true, &e);
}

static void what_is_left_out_takes_its_default(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "", "# nothing\n", "---\n", "{}", "zones:\nregistries:\nimages: {}\n---\n", "zones:\n  memory: ~\n"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        scoped(settings_free) struct settings s = {0};
        assert_int_equal(load(&s, texts[i]), 0);
        assert_string_equal(s.runtime_directory, "/run/hedge");
        assert_string_equal(s.zones.kernel, "hedge/kernel:default");
        assert_int_equal(s.zones.memory, 256 * MIB);
        assert_int_equal(s.heartbeat.deadline, 60000);
        assert_int_equal(s.images.max_files, 2000000);
        assert_int_equal(s.registry_count, 0);
    }
}

static void a_missing_file_matters_only_if_required(void **state)
{
    (void)state;
    scoped(settings_free) struct settings s = {0};
    assert_int_equal(settings_load(&s, "absent", true, &e), -1);
    assert_int_equal(settings_load(&s, ".", false, &e), -1);
    assert_int_equal(settings_load(&s, "absent", false, &e), 0);
    assert_int_equal(s.zones.cpus, 1);
}

static void every_kind_of_value_is_read(void **state)
{
    (void)state;
    scoped(settings_free) struct settings s = {0};
    assert_int_equal(load(&s, sample), 0);
    assert_string_equal(s.state_directory, "/srv/hedge");
    assert_int_equal(s.zones.memory, 1536 * MIB);
    assert_int_equal(s.zones.cpus, 2);
    assert_int_equal(s.heartbeat.interval, 250);
    assert_int_equal(s.heartbeat.deadline, 2000);
    assert_int_equal(s.registry_count, 4);
    assert_string_equal(s.registries[0].host, "docker.io");
    assert_null(s.registries[0].ca_file);
    assert_true(s.registries[1].plain_http);
    assert_string_equal(s.registries[1].mirrors[1], "http://b.example/v");
    assert_null(s.registries[1].mirrors[2]);
    assert_string_equal(s.registries[2].mirrors[0], "https://c.example");
    assert_null(s.registries[3].mirrors[0]);
}

static void mistakes_are_named_with_their_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"zones:\r\n  memroy: 1G\r\n", "h.yaml:2: zones: unknown key \"memroy\"; did you mean \"memory\"?"},
        {"memory: 1G\n", "h.yaml:1: unknown key \"memory\"; the keys here are state_directory, "},
        {"zones:\n  cpus: 1\n  CPUs: 2\n", "h.yaml:3: zones: \"CPUs\" was already given on line 2"},
        {"zones:\n  memory: 256\n", "h.yaml:2: zones.memory: 256 B is outside the range from 48 MiB to"},
        {"zones:\n  cpus: 33\n", "h.yaml:2: zones.cpus: \"33\" is not a whole number from 1 to 32"},
        {"zones:\n  cpus: [1]\n", "h.yaml:2: zones.cpus: expected a single value, not a list"},
        {"state_directory:\u00a0/a\nzones:\n", "h.yaml:1: the colon is followed by a no-break space"},
        {"zones: 3\n", "h.yaml:1: zones: expected \"key: value\" lines, not a single value"},
        {"zones:\n\tcpus: 1\n", "h.yaml:2: YAML is indented with spaces"},
        {"zones: {}\n---\nimages: {}\n", "h.yaml:3: a second YAML document"},
        {"\nheartbeat:\n  interval: 1m\n", "h.yaml:2: heartbeat: deadline (60000ms) must be longer"},
        {"heartbeat: {interval: 5ms}", "heartbeat.interval: 5ms is outside the range from 100ms to 3600s"},
        {"state_directory: state\n", "h.yaml:1: state_directory: \"state\" is not an absolute path"},
        {"state_directory: \"/a\\0b\"\n", "holds a NUL"},
        {"zones: {kernel: ''}", "zones.kernel: the text is empty"},
        {"registries:\n  https://a.example:\n", "h.yaml:2: registries: \"https://a.example\" is not a host"},
        {"registries:\n  a:\n    mirrors:\n      - b\n",
         "h.yaml:4: registries.a.mirrors: \"b\" is not a URL"},
        {"registries: {a: {plain_http: maybe}}", "registries.a.plain_http: \"maybe\" is not true or false"},
        {"drivers: {a: {kind: sound}}", "drivers.a.kind: \"sound\" is not network, storage or gpu"},
        {"drivers: {a: {kind: gpu, device: '01:00.0', shares: 2}}", "needs shares and a quota"},
        {"drivers: {a: {kind: gpu, shares: 17}}", "from 1 to 16"},
        {"drivers: {a: {kind: gpu, files: /etc/*}}", "is not below /dev"},
        {"drivers: {a: {kind: storage, device: '01:00.0', quota: 1G}}", "only a GPU's driver has"},
        {"zones: &z {<<: *z}", "merge keys"},
        {"zones: *nowhere", "h.yaml:1: found undefined alias"},
        {"registries: &r {a: *r}", "registries.a: unknown key \"a\""},
        {"zones:\n  kernel: \"open\n", "from line 2"},
        {"\n# caf\xe9\nzones:\n", "h.yaml:2: not UTF-8"},
        {"\"\\e[2J\": 1", "unknown key \"?[2J\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct settings s;
        assert_int_equal(load(&s, cases[i][0]), -1);
        assert_contains(e.text, cases[i][1]);
    }
}

static void a_gpu_zone_has_memory_for_each_server(void **state)
{
    (void)state;
    scoped(settings_free) struct settings s = {0};
    assert_int_equal(load(&s, "drivers:\n a: {kind: GPU, device: '01:00.0', shares: 3, quota: 1G}\n"
                              " b: {kind: network, device: '02:00.0'}\n"),
                     0);
    assert_int_equal(driver_zone_memory(driver_find(&s, "a")), (128 + 3 * 512) * MIB);
    assert_int_equal(driver_zone_memory(driver_find(&s, "b")), 128 * MIB);
    assert_string_equal(driver_kind_name(driver_find(&s, "a")), "gpu");
    assert_int_equal(driver_count_shares(&s), 3);
}

static void a_card_with_functions_is_replaced_by_them(void **state)
{
    (void)state;
    scoped(settings_free) struct settings s = {0};
    assert_int_equal(load(&s,
                          "drivers: {a: {kind: network, device: 'fe:10.1'}}\n"
                          "gpus:\n 'fe:00.0': {wiper: common, files: /dev/x}\n 'fe:10.2': {wiper: own}\n"),
                     0);
    assert_int_equal(dir_make("pci/0000:fe:00.0", 0700, &e), 0);
    for (int i = 0; i < 4; i++) {
        scoped_free char *link = xasprintf("pci/0000:fe:00.0/virtfn%d", i),
                         *target = xasprintf("../0000:fe:10.%d", i),
                         *function = xasprintf("pci/0000:fe:10.%d", i);
        assert_int_equal(dir_make(function, 0700, &e) | symlink(target, link), 0);
    }
    gpu_split_into_partitions(&s, "pci");
    assert_int_equal(s.gpu_count, 3);
    assert_string_equal(gpu_find(&s, "0000:fe:10.0")->wiper, "common");
    assert_string_equal(gpu_find(&s, "0000:fe:10.2")->wiper, "own");
    assert_string_equal(gpu_find(&s, "0000:fe:10.3")->files[0], "/dev/x");
}

static void assert_over_limit(const char *start, const char *repeated, size_t count, const char *message)
{
    scoped_free char *text = xcalloc(strlen(start) + count * strlen(repeated) + 1, 1);
    for (char *end = stpcpy(text, start); count > 0; count--)
        end = stpcpy(end, repeated);
    struct settings s;
    assert_int_equal(load(&s, text), -1);
    assert_contains(e.text, message);
}

static void limits_hold(void **state)
{
    (void)state;
    assert_over_limit("", "#", CONFIG_BYTES_MAX + 1, "larger than the limit");
    assert_over_limit("", "[", 100000, "limit of 16 levels");
    assert_over_limit("- &a x\n", "- *a\n", CONFIG_ALIASES_MAX + 1, "limit of 64 aliases");
    assert_over_limit("registries:\n a:\n  mirrors:\n", "  - http://b\n", CONFIG_ITEMS_MAX + 1,
                      "limit of 256 items");
}

static void damaged_files_load_or_fail_with_a_place(void **state)
{
    (void)state;
    static const char noise[] = " \t\n:-[]{}&*#\"'!|,?x0\xff";
    for (int round = 0; round < 1500; round++) {
        scoped_free char *text = xstrdup(sample);
        for (uint32_t changes = 1 + seeded_below(3); changes > 0; changes--)
            text[seeded_below(sizeof sample - 1)] = noise[seeded_below(sizeof noise - 1)];
        struct settings s;
        if (load(&s, text) == 0)
            settings_free(&s);
        else
            assert_non_null(text_after(e.text, "h.yaml:"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_left_out_takes_its_default),
        cmocka_unit_test(a_missing_file_matters_only_if_required),
        cmocka_unit_test(every_kind_of_value_is_read),
        cmocka_unit_test(mistakes_are_named_with_their_line),
        cmocka_unit_test(a_gpu_zone_has_memory_for_each_server),
        cmocka_unit_test(a_card_with_functions_is_replaced_by_them),
        cmocka_unit_test(limits_hold),
        cmocka_unit_test(damaged_files_load_or_fail_with_a_place),
    };
    return cmocka_run_group_tests_name("settings-load", tests, scratch_enter, scratch_leave);
}
