/* A container's security context, read as containerd reads it. */
#include <inttypes.h>
#include <linux/capability.h>

#include "cri/plan/internal.h"
#include "cri/seccomp/seccomp.h"
#include "lib/text.h"

#define ID_MAX INT32_MAX
#define BIT(name) ((uint64_t)1 << CAP_##name)
#define DEFAULT_CAPABILITIES \
    (BIT(CHOWN) | BIT(DAC_OVERRIDE) | BIT(FSETID) | BIT(FOWNER) | BIT(MKNOD) | BIT(NET_RAW) | BIT(SETGID) | \
     BIT(SETUID) | BIT(SETFCAP) | BIT(SETPCAP) | BIT(NET_BIND_SERVICE) | BIT(SYS_CHROOT) | BIT(KILL) | \
     BIT(AUDIT_WRITE))

#define NAMED(name) [CAP_##name] = #name
static const char *const capability_names[] = {
    NAMED(CHOWN),
    NAMED(DAC_OVERRIDE),
    NAMED(DAC_READ_SEARCH),
    NAMED(FOWNER),
    NAMED(FSETID),
    NAMED(KILL),
    NAMED(SETGID),
    NAMED(SETUID),
    NAMED(SETPCAP),
    NAMED(LINUX_IMMUTABLE),
    NAMED(NET_BIND_SERVICE),
    NAMED(NET_BROADCAST),
    NAMED(NET_ADMIN),
    NAMED(NET_RAW),
    NAMED(IPC_LOCK),
    NAMED(IPC_OWNER),
    NAMED(SYS_MODULE),
    NAMED(SYS_RAWIO),
    NAMED(SYS_CHROOT),
    NAMED(SYS_PTRACE),
    NAMED(SYS_PACCT),
    NAMED(SYS_ADMIN),
    NAMED(SYS_BOOT),
    NAMED(SYS_NICE),
    NAMED(SYS_RESOURCE),
    NAMED(SYS_TIME),
    NAMED(SYS_TTY_CONFIG),
    NAMED(MKNOD),
    NAMED(LEASE),
    NAMED(AUDIT_WRITE),
    NAMED(AUDIT_CONTROL),
    NAMED(SETFCAP),
    NAMED(MAC_OVERRIDE),
    NAMED(MAC_ADMIN),
    NAMED(SYSLOG),
    NAMED(WAKE_ALARM),
    NAMED(BLOCK_SUSPEND),
    NAMED(AUDIT_READ),
    NAMED(PERFMON),
    NAMED(BPF),
    NAMED(CHECKPOINT_RESTORE),
};
#define ALL_CAPABILITIES (((uint64_t)1 << COUNT_OF(capability_names)) - 1)

struct capability_list {
    bool all;
    uint64_t named;
};

static int read_capabilities(char *const *names, size_t count, struct capability_list *list, struct err *e)
{
    for (size_t i = 0; i < count; i++) {
        const char *name = names[i] + (strncasecmp(names[i], "CAP_", 4) == 0 ? 4 : 0);
        size_t number = 0;
        while (number < COUNT_OF(capability_names) && strcasecmp(name, capability_names[number]) != 0)
            number++;
        if (number < COUNT_OF(capability_names))
            list->named |= (uint64_t)1 << number;
        else if (strcasecmp(name, "ALL") == 0)
            list->all = true;
        else
            return err_set(e, EINVAL, "\"%.100s\" is not a capability", names[i]);
    }
    return 0;
}

static int choose_capabilities(const Runtime__V1__Capability *wanted, Hedge__V1__Confinement *confinement,
                               struct err *e)
{
    struct capability_list add = {0}, drop = {0}, ambient = {0};
    if (wanted && (read_capabilities(wanted->add_capabilities, wanted->n_add_capabilities, &add, e) < 0 ||
                   read_capabilities(wanted->drop_capabilities, wanted->n_drop_capabilities, &drop, e) < 0 ||
                   read_capabilities(wanted->add_ambient_capabilities, wanted->n_add_ambient_capabilities,
                                     &ambient, e) < 0))
        return -1;
    uint64_t base = drop.all ? 0 : add.all ? ALL_CAPABILITIES : DEFAULT_CAPABILITIES;
    confinement->ambient_capabilities = (ambient.all ? ALL_CAPABILITIES : ambient.named) & ~drop.named;
    confinement->capabilities = ((base | add.named) & ~drop.named) | confinement->ambient_capabilities;
    return 0;
}

static int check_id(int64_t id, const char *field, struct err *e)
{
    return id >= 0 && id <= ID_MAX
               ? 0
               : err_set(e, EINVAL, "%s %" PRId64 " is not from 0 to %d", field, id, ID_MAX);
}

static int choose_user(struct pool *pool, const Runtime__V1__LinuxContainerSecurityContext *security,
                       Hedge__V1__RunRequest *run, struct err *e)
{
    const Runtime__V1__Int64Value *uid = security->run_as_user, *gid = security->run_as_group;
    if ((uid && check_id(uid->value, "runAsUser", e) < 0) ||
        (gid && check_id(gid->value, "runAsGroup", e) < 0))
        return -1;
    char *user = security->run_as_username;
    if (!*user && uid)
        user = pool_keep(pool, xasprintf("%" PRId64, uid->value));
    if (gid && !*user)
        return err_set(e, EINVAL, "runAsGroup needs a user as well");
    run->process->user = gid ? pool_keep(pool, xasprintf("%s:%" PRId64, user, gid->value)) : user;

    for (size_t i = 0; i < security->n_supplemental_groups; i++) {
        if (check_id(security->supplemental_groups[i], "supplemental group", e) < 0)
            return -1;
        pool_append(pool, run->confinement, extra_groups, (uint32_t)security->supplemental_groups[i]);
    }
    if ((unsigned)security->supplemental_groups_policy > RUNTIME__V1__SUPPLEMENTAL_GROUPS_POLICY__Strict)
        return err_set(e, EINVAL, "the supplemental_groups_policy is unknown");
    run->confinement->only_extra_groups =
        security->supplemental_groups_policy == RUNTIME__V1__SUPPLEMENTAL_GROUPS_POLICY__Strict;
    return 0;
}

/* `older` is the field that the profile has replaced. */
static bool asks_for_profile(const Runtime__V1__SecurityProfile *profile, const char *older)
{
    if (profile)
        return profile->profile_type != RUNTIME__V1__SECURITY_PROFILE__PROFILE_TYPE__Unconfined;
    return *older && !text_equal(older, "unconfined");
}

static int check_profiles(const Runtime__V1__LinuxContainerSecurityContext *security, struct err *e)
{
    if (security->privileged)
        return 0;
    if (asks_for_profile(security->apparmor, security->apparmor_profile))
        return plan_refuse(e, "an appArmorProfile", "the node's profiles do not reach into its kernel");
    return plan_check_selinux(security->selinux_options, e);
}

static int choose_seccomp(struct pool *pool, const Runtime__V1__LinuxContainerSecurityContext *security,
                          Hedge__V1__Confinement *confinement, struct err *e)
{
    const Runtime__V1__SecurityProfile *profile = security->seccomp;
    const char *older = security->seccomp_profile_path;
    if (security->privileged || !asks_for_profile(profile, older))
        return 0;
    const char *path = text_after(older, "localhost/");
    bool is_default = text_equal(older, "runtime/default") || text_equal(older, "docker/default");
    if (profile) {
        is_default = profile->profile_type == RUNTIME__V1__SECURITY_PROFILE__PROFILE_TYPE__RuntimeDefault;
        path = profile->profile_type == RUNTIME__V1__SECURITY_PROFILE__PROFILE_TYPE__Localhost
                   ? text_after(profile->localhost_ref, "localhost/") ?: profile->localhost_ref
                   : NULL;
    }
    if (!is_default && !path)
        return err_set(e, EINVAL, "the seccomp profile is neither the default nor a file of the node");
    ProtobufCBinaryData *program = &confinement->call_filter;
    bool logs = false;
    if ((is_default ? seccomp_default_program(confinement->capabilities, program, e)
                    : seccomp_file_program(path, program, &logs, e)) < 0)
        return -1;
    pool_keep(pool, program->data);
    confinement->log_refused_calls = logs;
    return 0;
}

static int choose_namespaces(const Runtime__V1__NamespaceOption *namespaces,
                             Hedge__V1__Confinement *confinement, struct err *e)
{
    if (plan_check_namespaces(namespaces, e) < 0)
        return -1;
    confinement->share_ipc = namespaces->ipc != RUNTIME__V1__NAMESPACE_MODE__CONTAINER;
    if (namespaces->pid == RUNTIME__V1__NAMESPACE_MODE__POD) {
        confinement->processes = HEDGE__V1__CONFINEMENT__PROCESSES__SHARED;
    } else if (namespaces->pid == RUNTIME__V1__NAMESPACE_MODE__TARGET) {
        confinement->processes = HEDGE__V1__CONFINEMENT__PROCESSES__TARGET;
        confinement->process_target = namespaces->target_id;
    }
    return 0;
}

int plan_security(struct pool *pool, const Runtime__V1__LinuxContainerSecurityContext *security,
                  Hedge__V1__RunRequest *run, struct err *e)
{
    security = security ?: cri_new(pool, linux_container_security_context);
    Hedge__V1__Confinement *confinement = run->confinement = hedge_new(pool, confinement);
    run->privileged = confinement->share_cgroups = security->privileged;
    confinement->no_new_privileges = security->no_new_privs;
    confinement->read_only_root = security->readonly_rootfs;
    share(confinement, security, masked_paths);
    confinement->n_read_only_paths = security->n_readonly_paths;
    confinement->read_only_paths = security->readonly_paths;
    if (check_profiles(security, e) < 0 || choose_capabilities(security->capabilities, confinement, e) < 0 ||
        choose_user(pool, security, run, e) < 0 || choose_seccomp(pool, security, confinement, e) < 0)
        return -1;
    return choose_namespaces(security->namespace_options ?: cri_new(pool, namespace_option), confinement, e);
}
