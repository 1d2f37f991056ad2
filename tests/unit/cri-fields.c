/* Walks the CRI's schema. Each field of a pod's and a container's configuration has to change the plan, be
 * refused by name, or stand in `without_effect`. Patterns are as for file names. */
#include <fnmatch.h>

#include "cri/plan/plan.h"
#include "lib/message.h"
#include "tests/unit/lib-testing.h"

#define ID "01234567-89ab-4def-8123-456789abcdef"

struct row {
    const char *pattern, *text;
    bool used;
};
#define ROW(pattern, text) \
    { \
        pattern, text, false \
    }

#define KEPT "only kept, for lists and statuses"
#define PAUSE "for a pause container, which a zone does not have"

static struct row without_effect[] = {
    ROW("*.labels.*", KEPT),
    ROW("container.annotations.*", KEPT),
    ROW("*.metadata.attempt", "checked against the records, and kept"),
    ROW("*.log_[dp]*", "zone-cri writes the log itself"),
    ROW("container.stdin_once", "zone-cri's attach applies it"),
    ROW("container.image.image", "the caller looks it up"),
    ROW("container*.image.user_specified_image", KEPT),
    ROW("container*.image.annotations.*", "hints for a pull"),
    ROW("container*.image.runtime_handler", "the pod's handler decides"),
    ROW("pod.linux.cgroup_parent", "only names the pod's class, as tests/unit/cri-plan.c shows"),
    ROW("pod.linux.overhead.cpu_*", "a zone gets a share of its own on top of its limit"),
    ROW("pod.linux.*.oom_score_adj", PAUSE),
    ROW("pod.linux.*.unified.value", "each container has its own, and the pod's bound is its zone's size"),
    ROW("*.memory_swap_limit_in_bytes", "a zone has no swap, so it is within any limit"),
    ROW("*.hugepage_limits.page_size", "any limit but 0 is refused"),
    ROW("pod.*.run_as_*", PAUSE),
    ROW("pod.*.supplemental_groups*", PAUSE),
    ROW("pod.*.readonly_rootfs", PAUSE),
    ROW("pod.*.seccomp*", PAUSE),
    ROW("pod.*.apparmor.*", PAUSE),
    ROW("pod.*.privileged", "each container says so again"),
    ROW("pod.*.namespace_options.[pit]*", "each container says so again"),
    ROW("container.mounts.image_sub_path", "only for an image, as tests/unit/cri-plan.c shows"),
    ROW("container.mounts.selinux_relabel", "a zone reads no labels"),
};

/* What a refusal calls a field, if not by its name in the schema. */
static struct row names[] = {
    ROW("*.selinux_options.*", "seLinuxOptions"),
    ROW("*.apparmor*", "appArmorProfile"),
    ROW("*.seccomp*", "seccomp profile"),
    ROW("*.userns_options.*", "userns_options"),
    ROW("*.hugepage_limits.limit", "huge pages"),
    ROW("*.cpuset_*", "cpuset"),
    ROW("*.unified.key", "unified"),
    ROW("*.CDI_devices.*", "CDI devices"),
    ROW("*.mounts.?idMappings.*", "uidMappings and gidMappings"),
    ROW("*.mounts.image*", "either a host path or an image"),
    ROW("*.mounts.recursive_read_only", "recursiveReadOnly"),
};

/* For a text that cannot be just any. */
static struct row samples[] = {
    ROW("*.add_*capabilities", "SYS_TIME"),
    ROW("*.drop_capabilities", "KILL"),
    ROW("*.seccomp_profile_path", "runtime/default"),
};

static struct pool pool;
static struct settings settings;

static const char *look_up(struct row *rows, size_t count, const char *path)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(rows[i].pattern, path, 0) == 0) {
            rows[i].used = true;
            return rows[i].text;
        }
    return NULL;
}

static Runtime__V1__NamespaceOption *new_namespaces(void)
{
    Runtime__V1__NamespaceOption *namespaces = cri_new(&pool, namespace_option);
    Runtime__V1__UserNamespace *users = namespaces->userns_options = cri_new(&pool, user_namespace);
    pool_append(&pool, users, uids, cri_new(&pool, idmapping));
    pool_append(&pool, users, gids, cri_new(&pool, idmapping));
    users->uids[0]->length = users->gids[0]->length = 65536;
    namespaces->pid = RUNTIME__V1__NAMESPACE_MODE__TARGET;
    return namespaces;
}

static Runtime__V1__LinuxContainerResources *new_resources(void)
{
    Runtime__V1__LinuxContainerResources *resources = cri_new(&pool, linux_container_resources);
    resources->memory_limit_in_bytes = 100 * MIB;
    resources->cpu_quota = 50000;
    pool_append(&pool, resources, unified, cri_new(&pool, linux_container_resources__unified_entry));
    resources->unified[0]->key = "memory.high";
    return resources;
}

/* These two have whatever a field needs beside it to matter. */
static ProtobufCMessage *new_pod(void)
{
    Runtime__V1__PodSandboxConfig *pod = cri_new(&pool, pod_sandbox_config);
    pod->metadata = cri_new(&pool, pod_sandbox_metadata);
    pod->metadata->name = pod->metadata->namespace_ = pod->metadata->uid = "web";
    pool_append(&pool, pod, port_mappings, cri_new(&pool, port_mapping));
    pod->port_mappings[0]->host_port = 80;
    pod->linux = cri_new(&pool, linux_pod_sandbox_config);
    pod->linux->resources = new_resources();
    pod->linux->overhead = new_resources();
    pod->linux->security_context = cri_new(&pool, linux_sandbox_security_context);
    pod->linux->security_context->namespace_options = new_namespaces();
    return &pod->base;
}

static ProtobufCMessage *new_container(void)
{
    Runtime__V1__ContainerConfig *config = cri_new(&pool, container_config);
    config->metadata = cri_new(&pool, container_metadata);
    config->image = cri_new(&pool, image_spec);
    config->metadata->name = config->image->image = "web";
    Runtime__V1__Mount *mount = cri_new(&pool, mount);
    mount->host_path = "/srv/data";
    const Runtime__V1__UserNamespace *users = new_namespaces()->userns_options;
    pool_append(&pool, mount, uidmappings, users->uids[0]);
    pool_append(&pool, mount, gidmappings, users->gids[0]);
    pool_append(&pool, config, mounts, mount);
    config->linux = cri_new(&pool, linux_container_config);
    config->linux->resources = new_resources();
    config->linux->security_context = cri_new(&pool, linux_container_security_context);
    config->linux->security_context->run_as_user = cri_new(&pool, int64_value);
    config->linux->security_context->namespace_options = new_namespaces();
    return &config->base;
}

/* Empty if it is refused. */
static ProtobufCBinaryData plan(const ProtobufCMessage *config, struct err *e)
{
    struct plan_site site = {.settings = &settings,
                             .zone_id = ID,
                             .pod_uid = "web",
                             .memory_bytes = GIB,
                             .cpu_millis = 32000,
                             .namespaces = new_namespaces()};
    const void *made =
        config->descriptor == &runtime__v1__pod_sandbox_config__descriptor
            ? (void *)plan_zone(&pool, &settings, (struct plan_bounds){0}, ID, (const void *)config, e)
            : (void *)plan_container(&pool, &site, ID, (const void *)config, e);
    ProtobufCBinaryData packed = made ? message_pack(made) : (ProtobufCBinaryData){0};
    if (made)
        pool_keep(&pool, packed.data);
    return packed;
}

/* Where the field's value is. An empty list gets one, which is zero. */
static void *place_of(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    void **place = (void **)((char *)message + field->offset);
    size_t *count = (size_t *)((char *)message + field->quantifier_offset);
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return place;
    if (*count == 0)
        *place = pool_keep(&pool, xcalloc(1, sizeof(uint64_t)));
    *count = 1;
    return *place;
}

static void change(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field, const char *path)
{
    void *place = place_of(message, field);
    switch (field->type) {
    case PROTOBUF_C_TYPE_STRING:
        *(const char **)place = look_up(samples, COUNT_OF(samples), path) ?: "sample";
        break;
    case PROTOBUF_C_TYPE_BOOL:
        *(protobuf_c_boolean *)place = true;
        break;
    case PROTOBUF_C_TYPE_ENUM:
        *(unsigned *)place =
            (*(unsigned *)place + 1) % ((const ProtobufCEnumDescriptor *)field->descriptor)->n_values;
        break;
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_UINT32:
        *(uint32_t *)place += 1;
        break;
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
        *(uint64_t *)place = *(uint64_t *)place * 2 + 4096;
        break;
    default:
        fail_msg("%s is of a new type", path);
    }
}

struct walk {
    ProtobufCMessage *(*new_config)(void);
    const ProtobufCFieldDescriptor *way[16];
    unsigned fields, faults;
};

/* Returns what is wrong with the field at the end of the way, or NULL. */
static const char *judge(const struct walk *walk, size_t depth, const char *path, struct err *e)
{
    ProtobufCMessage *config = walk->new_config(), *holder = config;
    for (size_t i = 0; i < depth; i++) {
        ProtobufCMessage **inner = place_of(holder, walk->way[i]);
        holder = *inner = *inner ?: pool_message(&pool, walk->way[i]->descriptor);
    }
    const ProtobufCFieldDescriptor *field = walk->way[depth];
    if (text_equal(field->name, "localhost_ref"))
        ((Runtime__V1__SecurityProfile *)holder)->profile_type =
            RUNTIME__V1__SECURITY_PROFILE__PROFILE_TYPE__Localhost;
    ProtobufCBinaryData before = plan(config, &(struct err){0});
    change(holder, field, path);
    ProtobufCBinaryData after = plan(config, e);
    if (!after.data)
        return strstr(e->text, look_up(names, COUNT_OF(names), path) ?: field->name)
                   ? NULL
                   : "is refused namelessly";
    if (!before.data || before.len != after.len || memcmp(before.data, after.data, after.len) != 0)
        return NULL;
    return look_up(without_effect, COUNT_OF(without_effect), path) ? NULL : "is passed over";
}

static void visit(struct walk *walk, const ProtobufCMessageDescriptor *type, size_t depth, const char *above)
{
    for (unsigned i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = walk->way[depth] = &type->fields[i];
        scoped_free char *path = xasprintf("%s.%s", above, field->name);
        if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
            visit(walk, field->descriptor, depth + 1, path);
            continue;
        }
        struct err e = {0};
        const char *fault = judge(walk, depth, path, &e);
        if (fault)
            print_error("%s %s. %s\n", path, fault, e.text);
        walk->fields++;
        walk->faults += fault != NULL;
    }
}

static void every_field_is_applied_or_refused_by_name(void **state)
{
    (void)state;
    struct walk walk = {0};
    struct err e;
    assert_non_null(plan(new_pod(), &e).data);
    assert_non_null(plan(new_container(), &e).data);
    walk.new_config = new_pod;
    visit(&walk, &runtime__v1__pod_sandbox_config__descriptor, 0, "pod");
    walk.new_config = new_container;
    visit(&walk, &runtime__v1__container_config__descriptor, 0, "container");
    assert_true(walk.fields > 150);
    assert_int_equal(walk.faults, 0);
    for (size_t i = 0; i < COUNT_OF(without_effect); i++)
        if (!without_effect[i].used)
            fail_msg("%s has an effect by now", without_effect[i].pattern);
}

/* They are the only ones that our schema leaves out. */
static void the_fields_for_windows_are_refused(void **state)
{
    (void)state;
    const struct {
        ProtobufCMessage *config;
        uint32_t number;
    } cases[] = {{new_pod(), 9}, {new_container(), 16}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err e;
        cases[i].config->n_unknown_fields = 1;
        cases[i].config->unknown_fields = &(ProtobufCMessageUnknownField){.tag = cases[i].number};
        assert_null(plan(cases[i].config, &e).data);
        assert_contains(e.text, "Windows");
    }
}

static int set_up(void **state)
{
    (void)state;
    struct err e;
    return settings_load(&settings, "/dev/null", true, &e);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_is_applied_or_refused_by_name),
        cmocka_unit_test(the_fields_for_windows_are_refused),
    };
    return cmocka_run_group_tests_name("cri-fields", tests, set_up, NULL);
}
