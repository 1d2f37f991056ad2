#include <linux/capability.h>
#include <signal.h>

#include "cri/plan/plan.h"
#include "tests/unit/lib-testing.h"

#define ID "01234567-89ab-4def-8123-456789abcdef"
#define KIND(name) HEDGE__V1__VOLUME__KIND__##name
#define ACCESS(name) HEDGE__V1__VOLUME__ACCESS__##name
#define MODE(name) RUNTIME__V1__NAMESPACE_MODE__##name

static struct err e;
static struct pool pool;
static struct settings settings;
static struct plan_site site = {&settings, ID, "uid", 256 * MIB, 2000, .node_memory = 4000 * MIB};
static struct plan_bounds bounds;
static Runtime__V1__PodSandboxConfig *pod;
static Runtime__V1__ContainerConfig *config;
static Runtime__V1__LinuxContainerSecurityContext *security;

/* A pod and a container that ask for nothing. */
static int start_afresh(void **state)
{
    (void)state;
    pod = cri_new(&pool, pod_sandbox_config);
    pod->metadata = cri_new(&pool, pod_sandbox_metadata);
    pod->metadata->name = "web";
    pod->metadata->namespace_ = "shop";
    pod->metadata->uid = "uid";
    pod->linux = cri_new(&pool, linux_pod_sandbox_config);
    pod->linux->resources = cri_new(&pool, linux_container_resources);
    config = cri_new(&pool, container_config);
    config->metadata = cri_new(&pool, container_metadata);
    config->metadata->name = "main";
    config->image = cri_new(&pool, image_spec);
    config->image->image = "busybox";
    config->linux = cri_new(&pool, linux_container_config);
    config->linux->resources = cri_new(&pool, linux_container_resources);
    security = config->linux->security_context = cri_new(&pool, linux_container_security_context);
    return 0;
}

static int set_up(void **state)
{
    if (scratch_enter(state) < 0)
        return -1;
    scoped_free char *text =
        xasprintf("kubernetes:\n  kubelet_directory: %s/\n  kernels: [registry/kernels/*]\n"
                  "  force_namespaces: [tenant-*]\n  exempt_namespaces: tenant-cni\n"
                  "gpus: {'01:00.0': {wiper: none, kernel: first}, '02:00.0': {wiper: none, kernel: second}}",
                  (char *)*state);
    scratch_write("hedge.yaml", text);
    return settings_load(&settings, "hedge.yaml", true, &e);
}

static Hedge__V1__CreateRequest *zone(void)
{
    return plan_zone(&pool, &settings, bounds, ID, pod, &e);
}

static Hedge__V1__RunRequest *run(void)
{
    return plan_container(&pool, &site, ID, config, &e);
}

static void assert_refused(const void *plan, const char *cause)
{
    assert_null(plan);
    assert_contains(e.text, cause);
    start_afresh(NULL);
}

static void annotate(char *key, char *value)
{
    Runtime__V1__PodSandboxConfig__AnnotationsEntry *entry =
        cri_new(&pool, pod_sandbox_config__annotations_entry);
    entry->key = key;
    entry->value = value;
    pool_append(&pool, pod, annotations, entry);
}

static void policy_adds_zones_and_never_takes_one_away(void **state)
{
    (void)state;
    static const struct {
        char *handler, *namespace;
        bool in_zone;
    } cases[] = {{"hedge", "shop", true},   {"edera", "shop", true},      {"", "shop", false},
                 {"runc", "shop", false},   {"", "tenant-a", true},       {"runc", "tenant-a", true},
                 {"", "tenant-cni", false}, {"hedge", "tenant-cni", true}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        pod->metadata->namespace_ = cases[i].namespace;
        assert_int_equal(plan_wants_zone(&settings, cases[i].handler, pod), cases[i].in_zone);
    }
}

static void a_zone_is_sized_from_its_pod(void **state)
{
    (void)state;
    assert_string_equal(zone()->name, "web.shop.01234567");
    assert_true(zone()->terms->unlimited_memory && zone()->terms->unlimited_cpus);
    assert_int_equal(zone()->terms->memory_request_bytes, 64 * MIB);
    pod->linux->resources->memory_limit_in_bytes = 100 * MIB;
    assert_int_equal(zone()->memory_bytes, 170 * MIB);
    pod->linux->overhead = cri_new(&pool, linux_container_resources);
    pod->linux->overhead->memory_limit_in_bytes = 80 * MIB;
    assert_int_equal(zone()->memory_bytes, 186 * MIB);
    pod->linux->resources->cpu_shares = 102;
    assert_int_equal(zone()->terms->cpu_request_millis, 100);
    pod->linux->resources->cpu_quota = 250000;
    assert_int_equal(zone()->cpu_millis, 2550);
    pod->linux->resources->cpu_quota = INT64_MAX;
    assert_int_equal(zone()->cpu_millis, 32000);

    pod->linux->resources->cpu_quota = 200000;
    pod->linux->cgroup_parent = "/kubepods/burstable/poduid";
    assert_int_equal(zone()->cpu_millis, 2000);
    assert_int_equal(zone()->terms->guaranteed_cpus, 0);
    pod->linux->cgroup_parent = "/kubepods.slice/kubepods-poduid.slice";
    assert_int_equal(zone()->terms->guaranteed_cpus, 2);

    bounds.largest_memory_limit = 4900 * MIB;
    assert_int_equal(zone()->memory_bytes, 286 * MIB);
    bounds = (struct plan_bounds){true, true, 0};
    assert_true(zone()->terms->unlimited_memory && zone()->terms->unlimited_cpus);
    bounds = (struct plan_bounds){0};
}

static void annotations_choose_within_bounds(void **state)
{
    (void)state;
    annotate("dev.edera/memory", " 600\r\n");
    annotate("Hedge/Memory", "600Mi");
    annotate("dev.edera/kernel", "registry/kernels/lts:6.1");
    annotate("example.org/memory", "ours to pass over");
    assert_int_equal(zone()->memory_bytes, 600 * MIB);
    assert_string_equal(zone()->kernel, "registry/kernels/lts:6.1");
    pod->linux->resources->memory_limit_in_bytes = 512 * MIB;
    assert_refused(zone(), "dev.edera/memory: 600 MiB exceeds the pod's memory limit of 512 MiB");
    /* A resize can lower the limit past it, and raise it again. */
    annotate("hedge/memory", "600");
    pod->linux->resources->memory_limit_in_bytes = 512 * MIB;
    assert_int_equal(plan_size(&pool, &settings, bounds, pod, pod->linux->resources, &e)->memory_bytes,
                     512 * MIB);
    pod->linux->resources->memory_limit_in_bytes = GIB;
    assert_int_equal(zone()->memory_bytes, 600 * MIB);

    static char *const bad[][3] = {
        {"hedge/egress", " \r\n", "annotation hedge/egress: it has no rule"},
        {"hedge/egress", "*:443, deny all", "the rule \"deny all\": \"all\" is not *"},
        {"hedge/ingress", "example.org", "a caller has no name"},
        {"hedge/egres", "*", "did you mean \"egress\"?"},
        {"hedge/mode", "hvm", "is not pv, pvh or auto"},
        {"hedge/migrate-from", "other/web", "in the same namespace"},
        {"hedge/sleep-after", "1s", "from 5s to 168h"},
        {"hedge/sleep-after", "soon", "annotation hedge/sleep-after"},
        {"hedge/packet-rate", "fast", "annotation hedge/packet-rate"},
        {"kubernetes.io/egress-bandwidth", "10", "\"10\" is not a quantity"},
        {"hedge/memory", "lots", "\"lots\" is neither"},
        {"hedge/memory", "", "is neither"},
        {"hedge/memory", "0", "is neither"},
        {"hedge/memory", "-5", "is neither"},
        {"hedge/memory", "1.5", "is neither"},
        {"hedge/memory", "99999999999999999999", "is neither"},
        {"hedge/memroy", "600", "did you mean \"memory\""},
        {"hedge/kernel", "", "names no image"},
        {"hedge/kernel", "registry/other", "does not allow the kernel registry/other"},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        annotate(bad[i][0], bad[i][1]);
        assert_refused(zone(), bad[i][2]);
    }
    annotate("hedge/memory", "600");
    annotate("dev.edera/memory", "700");
    assert_refused(zone(), "another annotation");
}

static void annotations_give_a_policy(void **state)
{
    (void)state;
    annotate("Hedge/Egress", "\xef\xbb\xbf*.example.org:443 ,\r\n  DENY 10.0.0.0/8\r\n");
    annotate("hedge/ingress", "*:80");
    annotate("hedge/packet-rate", "500");
    annotate("kubernetes.io/ingress-bandwidth", "1Mi");
    const Hedge__V1__Policy *policy = zone()->network->policy;
    assert_true(policy->n_egress == 2 && policy->n_ingress == 1 && policy->packets_per_second == 500);
    assert_string_equal(policy->egress[0], "*.example.org:443");
    assert_string_equal(policy->egress[1], "DENY 10.0.0.0/8");
    assert_int_equal(policy->ingress_bits_per_second, MIB);
    annotate("dev.edera/egress", "*");
    assert_refused(zone(), "another annotation");
}

static Runtime__V1__NamespaceOption *pod_namespaces(void)
{
    pod->linux->security_context = cri_new(&pool, linux_sandbox_security_context);
    return pod->linux->security_context->namespace_options = cri_new(&pool, namespace_option);
}

static void what_a_zone_lacks_is_refused_by_name(void **state)
{
    (void)state;
    pod_namespaces()->network = MODE(NODE);
    assert_refused(zone(), "hostNetwork");
    pod_namespaces()->pid = MODE(NODE);
    assert_refused(zone(), "hostPID");
    pod_namespaces()->ipc = MODE(NODE);
    assert_refused(zone(), "hostIPC");
    pod->metadata = NULL;
    assert_refused(zone(), "needs metadata");

    security->apparmor_profile = "localhost/strict";
    assert_refused(run(), "appArmorProfile");
    config->linux->resources->cpuset_cpus = "0-1";
    assert_refused(run(), "cpuset");
    pool_append(&pool, config, cdi_devices, cri_new(&pool, cdidevice));
    assert_refused(run(), "CDI devices");
    /* kubelet sends a limit of 0 for each size of page. */
    Runtime__V1__HugepageLimit *huge = cri_new(&pool, hugepage_limit);
    pool_append(&pool, config->linux->resources, hugepage_limits, huge);
    assert_non_null(run());
    huge->limit = 2 * MIB;
    assert_refused(run(), "huge pages");
}

static Runtime__V1__IDMapping *mapping(uint32_t container_id, uint32_t host_id)
{
    Runtime__V1__IDMapping *made = cri_new(&pool, idmapping);
    made->container_id = container_id;
    made->host_id = host_id;
    made->length = 65536;
    return made;
}

static Runtime__V1__UserNamespace *pod_users(void)
{
    Runtime__V1__UserNamespace *users = pod_namespaces()->userns_options = cri_new(&pool, user_namespace);
    pool_append(&pool, users, uids, mapping(0, 100000));
    pool_append(&pool, users, gids, mapping(0, 200000));
    return users;
}

static void a_user_namespace_is_one_range_for_all_of_a_pod(void **state)
{
    (void)state;
    assert_null(zone()->user_namespace);
    pod_namespaces()->userns_options = cri_new(&pool, user_namespace);
    assert_refused(zone(), "uids must have one mapping, not 0");
    pod_users()->mode = MODE(NODE);
    assert_refused(zone(), "cannot have mappings with the mode NODE");
    pod_users()->mode = MODE(CONTAINER);
    assert_refused(zone(), "must have the mode POD or NODE");
    pod_users()->gids[0]->container_id = 2;
    assert_refused(zone(), "gids must map the container's id 0");
    Runtime__V1__UserNamespace *users = pod_users();
    pool_append(&pool, users, uids, mapping(65536, 300000));
    assert_refused(zone(), "uids must have one mapping, not 2");

    pod_users();
    assert_int_equal(zone()->user_namespace->first_uid, 100000);
    assert_int_equal(zone()->user_namespace->first_gid, 200000);
    site.namespaces = pod->linux->security_context->namespace_options;
    assert_null(run());
    assert_contains(e.text, "userns_options must be those of its pod");
    security->namespace_options = pod->linux->security_context->namespace_options;
    assert_non_null(run());
    pool_append(&pool, config, mounts, cri_new(&pool, mount));
    assert_refused(run(), "uidMappings and gidMappings must be those of its pod");
    site.namespaces = NULL;
}

static void limits_stay_within_the_zone(void **state)
{
    (void)state;
    Runtime__V1__LinuxContainerResources *resources = config->linux->resources;
    resources->memory_limit_in_bytes = GIB;
    resources->cpu_quota = 50000;
    resources->cpu_shares = 1024;
    assert_int_equal(run()->memory_bytes, 256 * MIB);
    assert_int_equal(run()->cpu_millis, 500);
    assert_int_equal(run()->confinement->cpu_weight, 39);

    static const int requests[][2] = {{1000, 0}, {975, 100}, {3, 256}, {0, 0}, {-997, 256}};
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        resources->oom_score_adj = requests[i][0];
        assert_int_equal(run()->memory_request_bytes, requests[i][1] * MIB);
    }
    resources->oom_score_adj = 999;
    assert_int_equal(run()->memory_request_bytes, 1);
}

static void users_and_capabilities_are_read_as_containerd_does(void **state)
{
    (void)state;
    assert_int_equal(run()->confinement->capabilities, 0xa80425fb);
    security->capabilities = cri_new(&pool, capability);
    pool_append(&pool, security->capabilities, drop_capabilities, "ALL");
    pool_append(&pool, security->capabilities, add_capabilities, "cap_net_admin");
    assert_int_equal(run()->confinement->capabilities, 1 << CAP_NET_ADMIN);
    pool_append(&pool, security->capabilities, add_capabilities, "FLY");
    assert_refused(run(), "\"FLY\" is not a capability");

    assert_string_equal(run()->process->user, "");
    security->run_as_group = cri_new(&pool, int64_value);
    assert_null(run());
    security->run_as_user = cri_new(&pool, int64_value);
    assert_string_equal(run()->process->user, "0:0");
    security->run_as_user->value = -1;
    assert_refused(run(), "runAsUser -1");
}

static void a_seccomp_profile_applies_unless_privileged(void **state)
{
    (void)state;
    assert_int_equal(run()->confinement->call_filter.len, 0);
    security->seccomp_profile_path = "runtime/default";
    assert_true(run()->confinement->call_filter.len > 0);
    security->seccomp_profile_path = "strict";
    assert_refused(run(), "neither the default nor a file");
    security->seccomp = cri_new(&pool, security_profile);
    assert_true(run()->confinement->call_filter.len > 0);
    security->privileged = true;
    assert_int_equal(run()->confinement->call_filter.len, 0);
    security->privileged = false;
    security->seccomp->profile_type = RUNTIME__V1__SECURITY_PROFILE__PROFILE_TYPE__Localhost;
    security->seccomp->localhost_ref = "/absent.json";
    assert_refused(run(), "seccomp profile /absent.json");
}

static void every_stop_signal_has_a_number(void **state)
{
    (void)state;
    const ProtobufCEnumDescriptor *signals = &runtime__v1__signal__descriptor;
    for (unsigned i = 1; i < signals->n_values; i++) {
        config->stop_signal = signals->values[i].value;
        if (!run())
            fail_msg("%s: %s", signals->values[i].name, e.text);
    }
    config->stop_signal = RUNTIME__V1__SIGNAL__SIGQUIT;
    assert_int_equal(run()->stop_signal, SIGQUIT);
    config->stop_signal = RUNTIME__V1__SIGNAL__SIGRTMINPLUS3;
    assert_int_equal(run()->stop_signal, 37);
}

static Hedge__V1__Mount *mounted(const char *in_kubelet_directory)
{
    Runtime__V1__Mount *mount = cri_new(&pool, mount);
    mount->host_path =
        pool_keep(&pool, xasprintf("%s%s", settings.kubernetes.kubelet_directory, in_kubelet_directory));
    mount->container_path = "data";
    config->n_mounts = 0;
    pool_append(&pool, config, mounts, mount);
    return run() ? run()->mounts[0] : NULL;
}

/* The last two only have the names of the pod's secret and emptyDir. */
static void bind_sub_paths(void)
{
    scoped_free char *home = realpath(".", NULL), *own = xasprintf("%s/pods/uid", home);
    char *text = xasprintf("1 0 8:1 / / rw - ext4 a rw\n"
                           "2 1 0:2 / %1$s/volumes/kubernetes.io~secret/keys rw - tmpfs a rw\n"
                           "3 1 0:2 /..old/key//deleted %1$s/volume-subpaths/keys/main/0 rw - tmpfs a rw\n"
                           "4 1 8:1 %1$s/volumes/kubernetes.io~empty-dir/work/a/b"
                           " %1$s/volume-subpaths/work/main/1 rw - ext4 a rw\n"
                           "5 1 8:2 / %1$s/volumes/kubernetes.io~csi/claim/mount rw - ext4 a rw\n"
                           "6 1 8:2 /a\\040b %1$s/volume-subpaths/claim/main/0 rw - ext4 a rw\n"
                           "7 1 8:1 /etc %1$s/volume-subpaths/keys/main/2 rw - ext4 a rw\n"
                           "8 1 8:3 /a %1$s/volume-subpaths/work/main/3 rw - ext4 a rw\n",
                           own);
    mount_table_free(&site.node_mounts);
    assert_int_equal(mount_table_parse(&site.node_mounts, text, &e), 0);
}

static void a_sub_path_joins_what_the_pod_mounts_with_as_much_access(void **state)
{
    (void)state;
    bind_sub_paths();
    mounted("pods/uid/volumes/kubernetes.io~csi/claim/mount");
    Runtime__V1__Mount *whole = config->mounts[0];
    assert_string_equal(mounted("pods/uid/volume-subpaths/claim/main/0")->sub_path, "");
    site.mounts = &whole, site.n_mounts = 1;
    assert_string_equal(run()->mounts[0]->volume->source, whole->host_path);
    assert_string_equal(run()->mounts[0]->sub_path, "a b");
    whole->readonly = true;
    assert_string_equal(run()->mounts[0]->volume->source, config->mounts[0]->host_path);
    site.mounts = NULL, site.n_mounts = 0;
}

static void a_path_tells_its_kind_of_volume(void **state)
{
    (void)state;
    assert_int_equal(dir_make("pods/uid/volumes/kubernetes.io~empty-dir/work", 0755, &e), 0);
    bind_sub_paths();
    assert_string_equal(mounted("pods/uid/etc-hosts")->destination, "/data");
    assert_int_equal(mounted("pods/uid/etc-hosts")->volume->kind, KIND(MIRROR));
    assert_int_equal(mounted("pods/uid/volumes/kubernetes.io~secret/keys")->volume->kind, KIND(MIRROR));
    assert_int_equal(mounted("pods/uid/containers/main/1a2b")->volume->kind, KIND(COPY));
    assert_int_equal(mounted("pods/uid/volume-subpaths/keys/main/0")->volume->kind, KIND(COPY));
    assert_int_equal(mounted("pods/uid/volumes/kubernetes.io~empty-dir/work")->volume->kind, KIND(DISK));

    const Hedge__V1__Mount *part = mounted("pods/uid/volume-subpaths/work/main/1");
    assert_string_equal(part->sub_path, "a/b");
    assert_string_equal(strrchr(part->volume->source, '/'), "/work");

    static const char *const of_the_node[] = {
        "pki",
        "pods/other/etc-hosts",
        "pods/uid/containers/../../other/etc-hosts",
        "pods/uid/volumes/kubernetes.io~csi/claim/mount",
        "pods/uid/volume-subpaths/claim/main/0",
        "pods/uid/volume-subpaths/keys/main/2",
        "pods/uid/volume-subpaths/work/main/3",
    };
    for (size_t i = 0; i < COUNT_OF(of_the_node); i++)
        assert_int_equal(mounted(of_the_node[i])->volume->kind, KIND(SHARED));
}

static void a_shared_mount_asks_for_no_more_than_it_needs(void **state)
{
    (void)state;
    const Hedge__V1__Volume *claim = mounted("pods/uid/volumes/kubernetes.io~csi/claim/mount")->volume;
    assert_true(claim->access == ACCESS(WRITE) && !claim->create_missing && !claim->follows_mounts);
    assert_contains(claim->own_directory, "/pods/uid/volumes");
    assert_true(mounted("elsewhere")->volume->create_missing);

    Runtime__V1__Mount *wanted = config->mounts[0];
    wanted->recursive_read_only = true;
    assert_null(run());
    assert_contains(e.text, "mount data: recursiveReadOnly needs readOnly");
    wanted->readonly = true;
    assert_int_equal(run()->mounts[0]->volume->access, ACCESS(READ));
    wanted->recursive_read_only = false;
    wanted->propagation = RUNTIME__V1__MOUNT_PROPAGATION__PROPAGATION_HOST_TO_CONTAINER;
    assert_int_equal(run()->mounts[0]->volume->access, ACCESS(READ_TOP));
    assert_true(run()->mounts[0]->volume->follows_mounts);
    wanted->propagation = RUNTIME__V1__MOUNT_PROPAGATION__PROPAGATION_BIDIRECTIONAL;
    assert_refused(run(), "mountPropagation: Bidirectional");
}

static void an_image_sub_path_is_only_for_an_image(void **state)
{
    (void)state;
    mounted("elsewhere");
    Runtime__V1__Mount *wanted = config->mounts[0];
    wanted->image_sub_path = "bin";
    assert_string_equal(run()->mounts[0]->sub_path, "");
    wanted->image = config->image;
    wanted->host_path = "";
    const Hedge__V1__Mount *mount = run()->mounts[0];
    assert_true(mount->volume->kind == KIND(IMAGE) && mount->read_only);
    assert_string_equal(mount->volume->source, "busybox");
    assert_string_equal(mount->sub_path, "bin");
}

/* kubelet's list, in which the pod "web" of that namespace has those of a resource. */
static Hedge__V1__CreateRequest *zone_with(char *namespace, char *resource, char **ids, size_t count)
{
    V1__Devices *devices = pool_message(&pool, &v1__devices__descriptor);
    devices->resource_name = resource, devices->ids = ids, devices->n_ids = count;
    V1__Container *container = pool_message(&pool, &v1__container__descriptor);
    pool_append(&pool, container, devices, devices);
    V1__Pod *listed = pool_message(&pool, &v1__pod__descriptor);
    listed->name = "web", listed->namespace_ = namespace;
    pool_append(&pool, listed, containers, container);
    V1__PodList *list = pool_message(&pool, &v1__pod_list__descriptor);
    pool_append(&pool, list, pods, listed);
    Hedge__V1__CreateRequest *planned = zone();
    return plan_zone_gpus(&pool, &settings, list, pod->metadata, planned, &e) < 0 ? NULL : planned;
}

static void a_pod_has_one_share_at_most(void **state)
{
    (void)state;
    char *ids[] = {"big/3", "big/3", "big/4"};
    assert_string_equal(zone_with("other", "hedge/gpu-share", ids, 1)->gpu_share, "");
    assert_string_equal(zone_with("shop", "hedge/gpu-share", ids, 2)->gpu_share, "big");
    assert_refused(zone_with("shop", "hedge/gpu-share", ids, 3), "only one hedge/gpu-share");
}

static void a_zone_gets_only_its_own_gpus(void **state)
{
    (void)state;
    char *ids[] = {"0000:01:00.0", "0000:02:00.0", "0000:03:00.0"};
    assert_int_equal(zone_with("other", "hedge/gpu", ids, 1)->n_devices, 0);
    assert_int_equal(zone_with("shop", "example.org/gpu", ids, 1)->n_devices, 0);
    assert_string_equal(zone_with("shop", "hedge/gpu", ids, 1)->kernel, "first");
    assert_refused(zone_with("shop", "hedge/gpu", ids + 2, 1), "is not in hedge.yaml");
    assert_refused(zone_with("shop", "hedge/gpu", ids, 2), "different kernels");
    annotate("hedge/kernel", "registry/kernels/both");
    assert_int_equal(zone_with("shop", "hedge/gpu", ids, 2)->n_devices, 2);
    annotate("hedge/migrate-from", "old");
    assert_refused(zone_with("shop", "hedge/gpu", ids, 1), "cannot take over");

    Runtime__V1__ContainerConfig__AnnotationsEntry *entry =
        cri_new(&pool, container_config__annotations_entry);
    entry->key = "hedge/gpus", entry->value = "0000:01:00.0,0000:02:00.0";
    pool_append(&pool, config, annotations, entry);
    site.gpus = ids, site.n_gpus = 2;
    assert_int_equal(run()->confinement->n_device_files, 1);
    site.n_gpus = 1;
    assert_refused(run(), "lacks the GPU 0000:02:00.0");
    site.gpus = NULL, site.n_gpus = 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(policy_adds_zones_and_never_takes_one_away, start_afresh),
        cmocka_unit_test_setup(a_zone_is_sized_from_its_pod, start_afresh),
        cmocka_unit_test_setup(annotations_choose_within_bounds, start_afresh),
        cmocka_unit_test_setup(annotations_give_a_policy, start_afresh),
        cmocka_unit_test_setup(a_pod_has_one_share_at_most, start_afresh),
        cmocka_unit_test_setup(a_zone_gets_only_its_own_gpus, start_afresh),
        cmocka_unit_test_setup(what_a_zone_lacks_is_refused_by_name, start_afresh),
        cmocka_unit_test_setup(a_user_namespace_is_one_range_for_all_of_a_pod, start_afresh),
        cmocka_unit_test_setup(limits_stay_within_the_zone, start_afresh),
        cmocka_unit_test_setup(users_and_capabilities_are_read_as_containerd_does, start_afresh),
        cmocka_unit_test_setup(a_seccomp_profile_applies_unless_privileged, start_afresh),
        cmocka_unit_test_setup(every_stop_signal_has_a_number, start_afresh),
        cmocka_unit_test_setup(a_path_tells_its_kind_of_volume, start_afresh),
        cmocka_unit_test_setup(a_sub_path_joins_what_the_pod_mounts_with_as_much_access, start_afresh),
        cmocka_unit_test_setup(an_image_sub_path_is_only_for_an_image, start_afresh),
        cmocka_unit_test_setup(a_shared_mount_asks_for_no_more_than_it_needs, start_afresh),
    };
    return cmocka_run_group_tests_name("cri-plan", tests, set_up, scratch_leave);
}
