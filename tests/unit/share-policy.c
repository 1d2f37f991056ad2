/* Which of the node's paths a zone may have, on a node whose mounts are made up. */
#include "daemon/share/policy-paths.h"
#include "daemon/share/policy.h"
#include "lib/message.h"
#include "tests/unit/lib-testing.h"

#define OWN "/var/lib/kubelet/pods/own"
#define OTHER "/var/lib/kubelet/pods/other"

static const char mounts[] =
    "1 0 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
    "2 1 0:2 / /proc rw shared:2 - proc proc rw\n"
    "3 1 0:3 / /run rw master:3 - tmpfs tmpfs rw\n"
    "4 1 8:2 / /mnt/big\\040disk rw - ext4 /dev/sda2 rw\n"
    "5 1 8:2 /containerd /var/lib/containerd rw - ext4 /dev/sda2 rw\n"
    "6 1 8:1 /etc/ssh /srv/keys/ssh rw - ext4 /dev/sda1 rw\n"
    "7 1 0:7 / /srv/jail/proc rw - proc proc rw\n"
    "8 1 8:3 / /var/lib/kubelet/plugins/csi/globalmount rw - ext4 /dev/sdb rw\n"
    "9 1 8:3 / " OWN "/volumes/csi/claim/mount rw - ext4 /dev/sdb rw\n"
    "10 1 8:3 /part " OWN "/volume-subpaths/claim/main/0 rw - ext4 /dev/sdb rw\n"
    "11 1 8:1 /etc " OWN "/volumes/local/etc rw - ext4 /dev/sda1 rw\n"
    "12 1 0:12 / " OTHER "/volumes/secret/keys rw - tmpfs tmpfs rw\n"
    "13 1 0:12 / " OWN "/volume-subpaths/pods/main/1 rw - tmpfs tmpfs rw\n"
    "14 1 8:1 " OWN "/volumes " OWN "/volume-subpaths/pods/main/2 rw - ext4 /dev/sda1 rw\n"
    "15 1 8:1 /srv/data/part " OTHER "/volume-subpaths/data/main/0 rw - ext4 /dev/sda1 rw\n"
    "16 1 8:1 /srv/data/part " OWN "/volume-subpaths/data/main/3 rw - ext4 /dev/sda1 rw\n"
    "17 1 8:1 /srv/local " OWN "/volumes/local/disk rw - ext4 /dev/sda1 rw\n";

static struct err e;
static struct mount_table table;
static Hedge__Share__Policy policy;

static int start_afresh(void **state)
{
    (void)state;
    static char *protected_paths[] = {"/etc", "/proc", "/run", "/usr", "/var/lib/containerd"};
    hedge__share__policy__init(&policy);
    policy.protected_paths = protected_paths, policy.n_protected_paths = COUNT_OF(protected_paths);
    policy.managed_directory = "/var/lib/kubelet";
    policy.own_directory = OWN "/volumes";
    mount_table_free(&table);
    return mount_table_parse(&table, xstrdup(mounts), &e);
}

static enum verdict judge(const char *path, bool is_as_named)
{
    return policy_judge(&policy, &table, (struct place){path, mount_table_holder(&table, path), is_as_named},
                        &e);
}

static void assert_refused(const char *path, const char *why)
{
    if (judge(path, true) != VERDICT_REFUSED)
        fail_msg("%s is not refused", path);
    assert_contains(e.text, why);
}

static void assert_writable(const char *path)
{
    if (judge(path, true) != VERDICT_WRITABLE)
        fail_msg("%s is not writable: %s", path, e.text);
}

static void the_table_is_read_as_the_kernel_writes_it(void **state)
{
    (void)state;
    assert_int_equal(table.count, 17);
    assert_string_equal(mount_table_by_id(&table, 4)->point, "/mnt/big disk");
    assert_string_equal(mount_table_by_id(&table, 3)->type, "tmpfs");
    assert_true(table.entries[0].propagates && table.entries[2].propagates && !table.entries[3].propagates);
    assert_int_equal(mount_table_holder(&table, "/running")->id, 1);
    scoped_free char *inner = mount_entry_inner_path(mount_table_by_id(&table, 6), "/srv/keys/ssh/a");
    assert_string_equal(inner, "/etc/ssh/a");
    scoped_mount_table cut = {0};
    assert_int_equal(mount_table_parse(&cut, xstrdup("1 0 8:1 / / rw shared:1\n"), &e), -1);
}

static void the_system_is_refused_under_any_name(void **state)
{
    (void)state;
    assert_refused("/", "it holds /etc");
    assert_refused("/etc", "it leads to /etc, which would give away the node");
    assert_refused("/usr/bin", "it leads to /usr/bin, a part of /usr");
    assert_refused("/var", "it holds /var/lib/");
    assert_refused("/mnt/big disk", "it leads to /var/lib/containerd");
    assert_refused("/mnt/big disk/containerd/content", "a part of /var/lib/containerd");
    assert_refused("/srv/keys/ssh", "it leads to /etc/ssh");
    assert_refused("/srv/keys", "its mount /srv/keys/ssh: it leads to /etc/ssh");
    assert_refused("/srv/jail", "it leads to the node's proc");
    assert_writable("/etcetera");
    assert_writable("/mnt/big disk/data");
    assert_writable("/srv/data");
}

static void a_pod_gets_only_its_own_part_of_kubelets_directory(void **state)
{
    (void)state;
    assert_writable(OWN "/volumes/csi/claim/mount");
    assert_writable(OWN "/volume-subpaths/claim/main/0");
    assert_writable(OWN "/volume-subpaths/data/main/3");
    assert_writable(OWN "/volumes/csi/unmounted/mount");
    assert_int_equal(judge(OWN "/volumes/csi", false), VERDICT_REFUSED);
    assert_refused(OWN "/volumes/local/etc", "it leads to /etc");
    assert_refused(OWN "/volume-subpaths/pods/main/1", "another's part of /var/lib/kubelet");
    assert_refused(OWN "/volume-subpaths/pods/main/2", "a part of /var/lib/kubelet");
    assert_refused(OTHER "/volumes/secret/keys", "another's part of /var/lib/kubelet");
    assert_refused("/var/lib/kubelet/pki", "a part of /var/lib/kubelet");
    policy.own_directory = "";
    assert_refused(OWN "/volumes/csi/claim/mount", "another's part");
}

static void the_operator_widens_and_narrows(void **state)
{
    (void)state;
    policy.allowed_paths = (char *[]){"/etc/ssh"}, policy.n_allowed_paths = 1;
    policy.readable_paths = (char *[]){"/usr/share", "/srv/public"}, policy.n_readable_paths = 2;
    assert_writable("/etc/ssh/known_hosts");
    assert_writable("/srv/keys");
    assert_refused("/etc", "give away");
    assert_int_equal(judge("/usr/share/zoneinfo", true), VERDICT_READ_ONLY);
    assert_writable("/srv/public");

    policy.only_paths = (char *[]){"/srv/data", "/run"}, policy.n_only_paths = 2;
    assert_writable("/srv/data/part");
    assert_writable(OWN "/volume-subpaths/data/main/3");
    assert_writable(OWN "/volumes/local/disk");
    assert_writable("/etc/ssh");
    assert_int_equal(judge("/srv/public", true), VERDICT_READ_ONLY);
    assert_refused("/srv/database", "/srv/database is not among volumes.only_paths");
    assert_refused("/run/lock", "give away");

    policy.allowed_paths[0] = "/";
    assert_writable("/");
}

static void only_the_nodes_own_links_are_followed(void **state)
{
    (void)state;
    scoped_free char *home = realpath(".", NULL),
                     *text = xasprintf("1 0 0:1 / %s/remote rw - nfs4 a rw\n", home);
    assert_int_equal(dir_make("state", 0755, &e) | dir_make("open", 0755, &e) | dir_make("remote", 0755, &e),
                     0);
    assert_int_equal(symlink("open/../state", "alias") | symlink("/", "open/data") | symlink("loop", "loop") |
                         symlink("/", "remote/link"),
                     0);
    scoped_free char *alias = xasprintf("%s/alias", home);
    assert_int_equal(symlink(alias, "far"), 0);
    static const char *const given[] = {"alias/",    "remote/link", "alias//./new",
                                        "open/data", "loop",        "far/new"};
    static const char *const real[] = {"state", "remote/link", "state/new", "open/data", "loop", "state/new"};
    char *paths[COUNT_OF(given)];
    for (size_t i = 0; i < COUNT_OF(given); i++)
        paths[i] = xasprintf("%s/%s", home, given[i]);
    policy.protected_paths = paths, policy.n_protected_paths = 2;
    policy.allowed_paths = paths + 2, policy.n_allowed_paths = 4;
    scoped_mount_table remote = {0};
    assert_int_equal(mount_table_parse(&remote, pointer_take(text), &e), 0);
    scoped_message Hedge__Share__Policy *resolved = policy_without_links(&policy, &remote);
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        const char *path = i < 2 ? resolved->protected_paths[i] : resolved->allowed_paths[i - 2];
        assert_string_equal(path + strlen(home) + 1, real[i]);
        free(paths[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_table_is_read_as_the_kernel_writes_it, start_afresh),
        cmocka_unit_test_setup(the_system_is_refused_under_any_name, start_afresh),
        cmocka_unit_test_setup(a_pod_gets_only_its_own_part_of_kubelets_directory, start_afresh),
        cmocka_unit_test_setup(the_operator_widens_and_narrows, start_afresh),
        cmocka_unit_test_setup(only_the_nodes_own_links_are_followed, start_afresh),
    };
    return cmocka_run_group_tests_name("share-policy", tests, scratch_enter, scratch_leave);
}
