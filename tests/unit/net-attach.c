/* The real CNI plugins, in namespaces of this test's own. A veth pair stands where Xen's network card would,
 * and zone-init's code sets up its far end. */
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/message.h"
#include "network/attachment.h"
#include "network/join.h"
#include "network/namespace.h"
#include "network/request.h"
#include "tests/unit/lib-testing.h"
#include "zone-init/link.h"

#define ZONE "11111111-2222-4333-8444-555555555555"
#define FAR_END "far"
#define IN_ZONE "ip netns exec hedge-" FAR_END " "
#define PING "busybox ping -q -c 1 -W 20 "
#define IPAM(ranges) "'ipam': {'type': 'host-local', 'dataDir': 'leases', 'ranges': [" ranges "]}"
#define FOUR "[{'subnet': '10.1.0.0/24'}]"
#define SIX "[{'subnet': 'fd00:1::/64'}]"
#define BRIDGE "{'type': 'bridge', 'isDefaultGateway': true, 'hairpinMode': true, " IPAM(FOUR) "}"

static struct err e;
static struct settings settings;
static Hedge__V1__Network network = HEDGE__V1__NETWORK__INIT;

#define assert_shell(script) assert_int_equal(system("set -e; " script), 0) /* NOLINT(cert-env33-c) */
#define assert_works(call) \
    do { \
        if ((call) < 0) \
            fail_msg("%s", e.text); \
    } while (0)

/* Takes ' for ". */
static void configure(const char *plugins)
{
    scoped_free char *text = xasprintf("{'cniVersion': '1.0.0', 'name': 'test', 'plugins': [%s]}", plugins);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    scratch_write("net.d/test.conflist", text);
}

/* The plugin `script`. It passes the previous result on, and notes its calls. */
static void script(const char *on_add, const char *on_delete)
{
    scoped_free char *text =
        xasprintf("#!/bin/sh -e\ncat >$CNI_COMMAND.json; echo $CNI_COMMAND >>calls\n"
                  "ns=${CNI_NETNS##*/}\nif [ $CNI_COMMAND = DEL ]; then %s; exit; fi\n%s\n"
                  "jq '.prevResult // {}' ADD.json\n",
                  on_delete, on_add);
    scratch_write("bin/script", text);
}

static Hedge__Net__Added *add(void)
{
    return attachment_add(&settings, ZONE, &network, NULL, -1, &e);
}

static int apply_at_far_end(const Hedge__Net__Link *link)
{
    scoped(namespace_leave) int previous = namespace_enter(FAR_END, &e);
    return previous < 0 ? -1 : link_apply(link, &e);
}

static int join(void)
{
    return join_fetch(ZONE, "vif1.0", 1024, 20000, -1, &e) < 0 ? -1
                                                               : join_connect(ZONE, "vif1.0", 20000, -1, &e);
}

/* Each step twice, as after a lost answer. */
static Hedge__Net__Added *start_zone(void)
{
    message_free(add());
    Hedge__Net__Added *added = add();
    if (!added) {
        fail_msg("%s", e.text);
        abort();
    }
    assert_works(namespace_make(FAR_END, &e));
    assert_shell("ip link add name vif1.0 type veth peer name eth0 netns hedge-" FAR_END);
    pid_t joining = fork();
    if (joining == 0)
        _exit(join() < 0 && fprintf(stderr, "%s\n", e.text));
    assert_works(apply_at_far_end(added->link));
    int status = 0;
    assert_int_equal(waitpid(joining, &status, 0), joining);
    assert_int_equal(status, 0);
    assert_works(join());
    assert_works(apply_at_far_end(added->link));
    return added;
}

static void assert_nothing_left(void)
{
    assert_shell(
        "! { ls networks; ls /run/netns; ip -o link show type veth; find leases -name '*[.:]*' ! -name 'last*';"
        "} | grep .");
}

static void assert_same_in_zone(const char *listing)
{
    setenv("LISTING", listing, true);
    assert_shell("for ns in " ZONE " " FAR_END "; do ip -n hedge-$ns $LISTING | "
                 "sed -E 's/^[0-9]+: eth0//; s/ nodad//' | grep -v fe80:: >$ns.txt; done; diff " ZONE
                 ".txt " FAR_END ".txt");
}

static int set_up(void **state)
{
    (void)state;
    settings.network.cni_timeout = 60000;
    assert_shell("rm -f calls net.d/*");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    assert_works(namespace_remove(FAR_END, &e));
    for (int twice = 0; twice < 2; twice++)
        assert_works(attachment_remove(&settings, ZONE, &e));
    assert_nothing_left();
    return 0;
}

static void ptp_arrives_whole_in_both_families(void **state)
{
    (void)state;
    configure("{'type': 'ptp', 'mtu': 9000, " IPAM(SIX "," FOUR) "}, {'type': 'script'}");
    script("ip -n $ns -batch - <<END\n"
           "route add 10.2.0.0/16 via 10.1.0.1 mtu 1450 advmss 1400 metric 7\n"
           "route add 10.3.0.0/16 nexthop via 10.1.0.1 nexthop via 10.9.9.9 dev eth0 onlink weight 3\n"
           "route add blackhole 10.4.0.0/16 table 1000\n"
           "route add ::/0 dev eth0\n"
           "rule add from 10.1.0.0/24 fwmark 5 table 1000 priority 100\n"
           "rule del priority 32767\n"
           "neighbour add 10.9.9.9 lladdr 02:00:00:00:00:09 dev eth0\nEND",
           "true");
    scoped_message Hedge__Net__Added *added = start_zone();
    assert_int_equal(added->n_addresses, 2);
    assert_contains(added->addresses[0], "10.1.0.");
    assert_contains(added->addresses[1], "fd00:1::");
    static const char *const listings[] = {
        "-o address show eth0",        "-4 route", "route show table 1000", "-6 route", "-4 rule", "-6 rule",
        "neighbour show nud permanent"};
    for (size_t i = 0; i < COUNT_OF(listings); i++)
        assert_same_in_zone(listings[i]);
    assert_shell(IN_ZONE PING "-s 8972 10.1.0.1 >/dev/null; " IN_ZONE PING "fd00:1::1 >/dev/null");
}

static void a_plugins_own_tc_filters_keep_working(void **state)
{
    (void)state;
    configure(BRIDGE ", {'type': 'script'}");
    /* The second one ends the classification of all else, as a BPF program's TC_ACT_OK does. */
    script("tc -n $ns qdisc add dev eth0 clsact\n"
           "tc -n $ns filter add dev eth0 ingress prio 1 protocol ip u32 match u16 128 0xffff at 2 "
           "action mirred egress redirect dev lo\n"
           "tc -n $ns filter add dev eth0 ingress prio 2 protocol all u32 match u32 0 0 flowid 1:1",
           "true");
    message_free(start_zone());
    assert_shell(IN_ZONE PING "10.1.0.1 >/dev/null; ! " IN_ZONE PING "-W 1 -s 100 10.1.0.1 >/dev/null");
}

static void a_failure_is_explained_and_undone(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"echo '{\"code\": 7, \"msg\": \"no room\", \"details\": \"pool is full\"}'; exit 1",
         "the CNI plugin script failed (ADD): no room; pool is full"},
        {"echo 'panic: oh' >&2; exit 2", "it exited with 2: panic: oh"},
        {"kill -9 $$", "it was ended by signal 9"},
        {"echo hello; exit", "its result is not a JSON object: \"hello\""},
        {"head -c 3000000 /dev/zero", "its result is over the limit of 1"},
        {"ip -n $ns link add name net1 up type bridge", "a second interface, net1"},
        {"ip -n $ns address flush eth0", "gave eth0 no address"},
    };
    configure(BRIDGE ", {'type': 'script'}");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        script(cases[i][0], "true");
        assert_null(add());
        assert_contains(e.text, cases[i][1]);
        assert_nothing_left();
    }
    configure("{'type': 'bridge', " IPAM("[{'subnet': '10.1.0.0/99'}]") "}, {'type': 'script'}");
    assert_shell("rm calls");
    assert_null(add());
    assert_contains(e.text, "invalid CIDR address: 10.1.0.0/99");
    assert_shell("[ ! -e calls ]");
}

static void a_plugin_that_hangs_is_ended_with_its_children(void **state)
{
    (void)state;
    configure("{'type': 'script'}");
    script("flock held sleep 600", "true");
    settings.network.cni_timeout = 1000;
    assert_null(add());
    assert_contains(e.text, "did not finish within 1 s (network.cni_timeout)");
    assert_shell("flock -w 20 held true");
}

static void a_plugin_may_leave_a_process_behind(void **state)
{
    (void)state;
    configure(BRIDGE ", {'type': 'script'}");
    script("sleep 600 & echo $! >pid", "kill $(cat pid)");
    scoped_message Hedge__Net__Added *added = add();
    assert_non_null(added);
}

static void removal_uses_the_record_and_goes_on_past_a_failure(void **state)
{
    (void)state;
    configure(BRIDGE ", {'type': 'script'}");
    script("true", "[ -e mended ]");
    message_free(add());
    assert_shell("rm net.d/*");
    assert_int_equal(attachment_remove(&settings, ZONE, &e), -1);
    assert_contains(e.text, "the CNI plugin script failed (DEL)");
    assert_shell(
        "grep -q 'prevResult.*10.1.0.' DEL.json; [ -z \"$(ip link show type veth)\" ]; touch mended");
}

static void what_a_killed_process_has_made_is_removed(void **state)
{
    (void)state;
    configure(BRIDGE ", {'type': 'script'}");
    script("kill -9 $PPID", "true");
    pid_t worker = fork();
    if (worker == 0)
        _exit(add() != NULL);
    int status = 0;
    waitpid(worker, &status, 0);
    assert_true(WIFSIGNALED(status));
    assert_shell("ls leases/test/10.* >/dev/null");
}

static void the_sweep_takes_only_what_has_lost_its_namespace(void **state)
{
    (void)state;
    configure(BRIDGE);
    message_free(add());
    scratch_write("networks/" ZONE ".aside", "");
    request_sweep(&settings);
    assert_shell("[ \"$(ls networks)\" = " ZONE " ]; ls leases/test/10.* >/dev/null; ip -n hedge-" ZONE
                 " link del eth0");
    assert_int_equal(umount2(namespace_path(ZONE).text, MNT_DETACH), 0);
    request_sweep(&settings);
    assert_nothing_left();
}

static void nothing_is_made_for_a_client_that_has_gone(void **state)
{
    (void)state;
    configure("{'type': 'script'}");
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    close(ends[1]);
    assert_null(attachment_add(&settings, ZONE, &network, NULL, ends[0], &e));
    assert_int_equal(e.code, ECANCELED);
    close(ends[0]);
    assert_shell("[ ! -e calls ]");
}

static void only_zonectl_falls_back_on_our_own_bridge(void **state)
{
    (void)state;
    network.needs_configuration = true;
    assert_null(add());
    assert_string_equal(e.text, "there is no CNI configuration in net.d");
    network.needs_configuration = false;
    scoped_message Hedge__Net__Added *added = start_zone();
    assert_contains(added->addresses[0], "10.87.0.");
    /* It has no route back to the zone. */
    assert_shell("ip netns add outside; ip link add name out up type veth peer name in netns outside;"
                 "ip address add 192.0.2.1/24 dev out; ip -n outside address add 192.0.2.2/24 dev in;"
                 "ip -n outside link set in up;" IN_ZONE PING "192.0.2.2 >/dev/null;"
                 "ip link del out; ip netns del outside");
}

static int isolate(void **state)
{
    static char *plugin_directories[] = {"bin", "/usr/lib/cni", NULL};
    settings.state_directory = settings.runtime_directory = ".";
    settings.network.cni_config_directory = "net.d";
    settings.network.cni_plugin_directories = plugin_directories;
    setenv("PATH", "/usr/sbin:/usr/bin:/sbin:/bin", true);
    scoped_free char *user = xasprintf("0 %u 1", getuid()), *group = xasprintf("0 %u 1", getgid());
    assert_int_equal(unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET), 0);
    assert_works(file_write_text(AT_FDCWD, "/proc/self/setgroups", "deny", &e) |
                 file_write_text(AT_FDCWD, "/proc/self/uid_map", user, &e) |
                 file_write_text(AT_FDCWD, "/proc/self/gid_map", group, &e));
    assert_int_equal(mount("run", "/run", "tmpfs", 0, NULL) | mount("lib", "/var/lib", "tmpfs", 0, NULL), 0);
    assert_works(namespaces_prepare(&e));
    assert_int_equal(scratch_enter(state), 0);
    assert_shell("mkdir bin net.d networks leases");
    return 0;
}

#define attach_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        attach_test(ptp_arrives_whole_in_both_families),
        attach_test(a_plugins_own_tc_filters_keep_working),
        attach_test(a_failure_is_explained_and_undone),
        attach_test(a_plugin_that_hangs_is_ended_with_its_children),
        attach_test(a_plugin_may_leave_a_process_behind),
        attach_test(removal_uses_the_record_and_goes_on_past_a_failure),
        attach_test(what_a_killed_process_has_made_is_removed),
        attach_test(the_sweep_takes_only_what_has_lost_its_namespace),
        attach_test(nothing_is_made_for_a_client_that_has_gone),
        attach_test(only_zonectl_falls_back_on_our_own_bridge),
    };
    return cmocka_run_group_tests(tests, isolate, scratch_leave);
}
