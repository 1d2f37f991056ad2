/* zonectl doctor on the files of machines that it cannot be run on. */
#include <libgen.h>

#include "lib/text-append.h"
#include "tests/unit/lib-testing.h"
#include "tools/doctor/doctor.h"

#define SECURE_BOOT "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
#define FLAWS "sys/devices/system/cpu/vulnerabilities/"
#define put(path, literal) put_bytes(path, literal, sizeof(literal) - 1)

static struct settings settings;
static char *report;

static void put_bytes(const char *path, const char *bytes, size_t size)
{
    scoped_free char *whole = xasprintf("m/%s", path), *copy = xstrdup(whole);
    struct err e;
    assert_int_equal(dir_make(dirname(copy), 0700, &e), 0);
    scratch_write_bytes(whole, bytes, size);
}

/* A line for each finding that is not in order. */
static const char *faults(void (*examine)(struct examination *exam))
{
    scoped(examination_free) struct examination exam = {.root = "m", .settings = &settings};
    examine(&exam);
    assert_true(exam.count > 0);
    free(report);
    report = xstrdup("");
    for (const struct finding *one = exam.findings; one < exam.findings + exam.count; one++) {
        assert_true((one->remedy != NULL) == (one->grade != GRADE_OK));
        if (one->grade != GRADE_OK)
            text_append(&report, "%s %s: %s\n", one->grade == GRADE_PROBLEM ? "!" : "?", one->subject,
                        one->text);
    }
    return report;
}

static int make_plain_server(void **state)
{
    (void)state;
    struct err e;
    settings_free(&settings);
    assert_int_equal(tree_remove("m", &e) | settings_load(&settings, "/dev/null", false, &e), 0);
    put("proc/sys/kernel/osrelease", "6.1.0-9-amd64\n");
    put("proc/meminfo", "MemTotal:        8388608 kB\n");
    put("boot/config-6.1.0-9-amd64", "#\nCONFIG_XEN_DOM0=y\n");
    put("sys/firmware/acpi/tables/APIC", "");
    put(FLAWS "meltdown", "Mitigation: PTI\n");
    put("lib/modules/6.1.0-9-amd64/modules.builtin", "kernel/drivers/block/loop.ko\n");
    put("lib/modules/6.1.0-9-amd64/modules.dep",
        "k/xen-evtchn.ko:\nk/xen-gntdev.ko:\nk/xen-privcmd.ko:\nk/xenfs.ko:\nk/xen-blkback.ko:\n"
        "k/xen-netback.ko:\nk/dm-mod.ko:\nk/dm-zero.ko.xz:\nk/veth.ko:\nk/nf_tables.ko:\n"
        "k/nft_fwd_netdev.ko:\nk/sch_ingress.ko:\nk/sch_tbf.ko:\nk/cls_bpf.ko:\n");
    return 0;
}

static void a_server_on_its_way_to_being_a_node(void **state)
{
    (void)state;
    assert_string_equal(faults(examine_machine), "! Xen: it is neither running nor in /boot\n");
    put("boot/xen-4.17-amd64.gz", "");
    put(SECURE_BOOT, "\6\0\0\0\1");
    assert_string_equal(faults(examine_machine), "! Secure Boot: it is on, and Hedge's Xen is not signed\n"
                                                 "? Xen: installed, but not running\n");
    put(SECURE_BOOT, "\6\0\0\0\0");
    put("sys/hypervisor/type", "xen\n");
    put("sys/hypervisor/version/major", "4\n");
    put("sys/hypervisor/version/minor", "11\n");
    put("sys/hypervisor/properties/features", "00002705\n");
    assert_string_equal(faults(examine_machine), "! Xen: this machine is itself a guest of Xen 4.11\n");
    put("sys/hypervisor/properties/features", "000028f0\n");
    put("run/hedge/zone-memory", "1048576\n");
    assert_string_equal(faults(examine_machine),
                        "! Xen: Xen 4.11 runs, and Hedge speaks only to 4.17\n"
                        "! Memory: the root zone has 8 GiB, which leaves 1 MiB for zones\n");
    put("sys/hypervisor/version/minor", "17\n");
    put("run/hedge/zone-memory", "1073741824\n");
    assert_string_equal(faults(examine_machine), "! Xen: Xen 4.17 runs, but xenstored does not\n");
    put("run/xenstored/socket", "");
    assert_string_equal(faults(examine_machine), "");
}

static void an_unfit_kernel_is_named(void **state)
{
    (void)state;
    put("boot/config-6.1.0-9-amd64", "#\n# CONFIG_XEN_DOM0 is not set\n");
    put("lib/modules/6.1.0-9-amd64/modules.builtin", "kernel/drivers/nvme/target/nvme-loop.ko\n");
    put("proc/meminfo", "MemTotal: 524288 kB\n");
    put(FLAWS "mds", "Mitigation: Clear CPU buffers; SMT vulnerable\n");
    put(FLAWS "srbds", "Vulnerable: No microcode\n");
    const char *said = faults(examine_machine);
    assert_contains(said, "! Xen: Linux 6.1.0-9-amd64 lacks CONFIG_XEN_DOM0");
    assert_contains(said, "! Modules: Linux 6.1.0-9-amd64 lacks loop\n");
    assert_contains(said, "! Memory: 512 MiB, and the root zone with one zone needs 768 MiB\n");
    assert_contains(said, "as open: srbds\n");
    assert_contains(said, "each other by mds\n");
    put("proc/cmdline", "ro mitigations=off\n");
    said = faults(examine_machine);
    assert_contains(said, "! Mitigations: they are switched off\n");
}

static void kubelets_flags_beat_its_drop_ins_and_those_its_file(void **state)
{
    (void)state;
    assert_string_equal(faults(examine_kubelet), "");
    put("var/lib/kubelet/config.yaml", "\xef\xbb\xbf"
                                       "featureGates:\r\n  PodAndContainerStatsFromCRI: True\r\n");
    assert_string_equal(faults(examine_kubelet),
                        "! kubelet: its runtime is the default, not unix:///run/hedge/cri.sock\n");
    put("proc/7/comm", "kubelet\n");
    put("proc/7/cmdline", "kubelet\0--config-dir=more\0--config\0/k.yaml\0");
    put("proc/7/root/k.yaml", "containerRuntimeEndpoint: unix:///a\nimageServiceEndpoint: unix:///a\n");
    put("proc/7/cwd/more/1.conf", "containerRuntimeEndpoint: unix:///b");
    put("proc/7/cwd/more/2.conf", "{\"containerRuntimeEndpoint\": \"unix:///var/run/hedge/cri.sock\"}");
    put("proc/7/cwd/more/3.conf.old", "containerRuntimeEndpoint: unix:///c");
    put("proc/7/mountinfo", "1 0 0:1 / /proc rw - proc proc rw\n");
    assert_string_equal(faults(examine_kubelet),
                        "! kubelet: it pulls through unix:///a, where zones cannot get images\n"
                        "? kubelet: it will report no usage for pods in zones\n"
                        "? kubelet: it counts only the root zone's memory\n");
    put("proc/7/mountinfo", "2 1 0:2 /hedge/kubelet-meminfo /proc/meminfo rw - tmpfs tmpfs rw\n");
    put("proc/7/cmdline",
        "kubelet\0--config=/k.yaml\0--container-runtime-endpoint\0/run/hedge/cri.sock\0"
        "--image-service-endpoint=\0--feature-gates=PodAndContainerStatsFromCRI=true,A=false\0"
        "--feature-gates=B=true\0--config-dir\0");
    assert_string_equal(faults(examine_kubelet), "");
    put("proc/7/root/k.yaml", "a: [");
    const char *said = faults(examine_kubelet);
    assert_contains(said, "? kubelet: its settings cannot be read: m/proc/7/root/k.yaml:");
}

static void cni_and_containerd_are_looked_for_where_the_settings_say(void **state)
{
    (void)state;
    struct settings elsewhere = settings, usual = settings;
    elsewhere.network.cni_config_directory = "m/net.d";
    elsewhere.network.cni_plugin_directories = (char *[]){"m/bin", NULL};
    elsewhere.kubernetes.containerd = "m/absent";
    settings = elsewhere;
    assert_string_equal(faults(examine_cni), "! CNI: the CNI plugin \"bridge\" is not in m/bin\n");
    put("bin/bridge", "");
    put("bin/portmap", "");
    assert_string_equal(faults(examine_cni), "? CNI: there is no configuration in m/net.d\n");
    put("net.d/1.conf", "{\"name\": \"pods\", \"type\": \"bridge\"}");
    assert_string_equal(faults(examine_cni), "");
    assert_string_equal(faults(examine_containerd),
                        "? containerd: connect to m/absent: No such file or directory\n");
    settings = usual;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_server_on_its_way_to_being_a_node, make_plain_server),
        cmocka_unit_test_setup(an_unfit_kernel_is_named, make_plain_server),
        cmocka_unit_test_setup(kubelets_flags_beat_its_drop_ins_and_those_its_file, make_plain_server),
        cmocka_unit_test_setup(cni_and_containerd_are_looked_for_where_the_settings_say, make_plain_server),
    };
    return cmocka_run_group_tests_name("doctor-findings", tests, scratch_enter, scratch_leave);
}
