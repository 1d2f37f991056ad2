#include "zone-init/confine.h"

#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/oom.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/file.h"
#include "zone-init/mounts.h"

#define CAPABILITY(name) ((uint64_t)1 << CAP_##name)

/* Docker's. */
static const uint64_t default_capabilities =
    CAPABILITY(CHOWN) | CAPABILITY(DAC_OVERRIDE) | CAPABILITY(FOWNER) | CAPABILITY(FSETID) |
    CAPABILITY(KILL) | CAPABILITY(SETGID) | CAPABILITY(SETUID) | CAPABILITY(SETPCAP) |
    CAPABILITY(NET_BIND_SERVICE) | CAPABILITY(NET_RAW) | CAPABILITY(SYS_CHROOT) | CAPABILITY(MKNOD) |
    CAPABILITY(AUDIT_WRITE) | CAPABILITY(SETFCAP);
static char *default_masked[] = {
    "/proc/acpi",
    "/proc/asound",
    "/proc/interrupts",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/proc/timer_list",
    "/proc/timer_stats",
    "/sys/devices/virtual/powercap",
    "/sys/firmware",
};
static char *default_read_only[] = {
    "/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger",
};
static const Confinement default_paths = {
    .n_masked_paths = COUNT_OF(default_masked),
    .masked_paths = default_masked,
    .n_read_only_paths = COUNT_OF(default_read_only),
    .read_only_paths = default_read_only,
};

static int check_paths(char *const *paths, size_t count, const char *kind, struct err *e)
{
    if (count > CONFINED_PATHS_MAX)
        return err_set(e, E2BIG, "a container has at most %d %s paths", CONFINED_PATHS_MAX, kind);
    for (size_t i = 0; i < count; i++)
        if (*paths[i] != '/')
            return err_set(e, EINVAL, "the %s path \"%.256s\" is not absolute", kind, paths[i]);
    return 0;
}

int confine_check(const Confinement *confinement, struct err *e)
{
    if (!confinement)
        return 0;
    if ((unsigned)confinement->processes > PROCESSES(TARGET))
        return err_set(e, EINVAL, "the kind of PID namespace is unknown");
    if (confinement->oom_score_adj < OOM_SCORE_ADJ_MIN || confinement->oom_score_adj > OOM_SCORE_ADJ_MAX)
        return err_set(e, EINVAL, "oom_score_adj is from %d to %d, not %d", OOM_SCORE_ADJ_MIN,
                       OOM_SCORE_ADJ_MAX, confinement->oom_score_adj);
    if (confinement->n_extra_groups > EXTRA_GROUPS_MAX)
        return err_set(e, E2BIG, "a container has at most %d extra groups", EXTRA_GROUPS_MAX);
    if (confinement->call_filter.len % sizeof(struct sock_filter) ||
        confinement->call_filter.len > BPF_MAXINSNS * sizeof(struct sock_filter))
        return err_set(e, EINVAL, "the seccomp filter is not a program of up to %d instructions",
                       BPF_MAXINSNS);
    if (check_paths(confinement->masked_paths, confinement->n_masked_paths, "masked", e) < 0)
        return -1;
    return check_paths(confinement->read_only_paths, confinement->n_read_only_paths, "read-only", e);
}

int confine_oom_score(const Confinement *confinement, struct err *e)
{
    if (!confinement || !confinement->oom_score_adj)
        return 0;
    scoped_free char *text = xasprintf("%d", confinement->oom_score_adj);
    return file_write_text(AT_FDCWD, "/proc/self/oom_score_adj", text, e);
}

static bool is_absent(int cause)
{
    return cause == ENOENT || cause == ENOTDIR;
}

static int make_read_only(const char *path, struct err *e)
{
    if (mount(path, path, NULL, MS_BIND | MS_REC, NULL) < 0)
        return is_absent(errno) ? 0 : err_sys(e, "make %.256s read-only", path);
    return mount_make_read_only(path, e);
}

static int mask(const char *path, struct err *e)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return is_absent(errno) ? 0 : err_sys(e, "mask %.256s", path);
    return S_ISDIR(status.st_mode) ? mount_virtual("tmpfs", path, MS_RDONLY, NULL, e)
                                   : mount_bind("/dev/null", path, e);
}

int confine_paths(const StartContainer *container, struct err *e)
{
    if (container->privileged)
        return 0;
    const Confinement *paths = container->confinement ?: &default_paths;
    for (size_t i = 0; i < paths->n_read_only_paths; i++)
        if (make_read_only(paths->read_only_paths[i], e) < 0)
            return -1;
    for (size_t i = 0; i < paths->n_masked_paths; i++)
        if (mask(paths->masked_paths[i], e) < 0)
            return -1;
    return 0;
}

/* execve gives root exactly the bounding set, and others their file's share of it. */
static int bound_capabilities(uint64_t kept, struct err *e)
{
    for (unsigned capability = 0; capability < 64; capability++) {
        if (kept >> capability & 1 || prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
            continue;
        return errno == EINVAL ? 0 : err_sys(e, "drop capability %u", capability);
    }
    return 0;
}

static int become(const struct user *user, struct err *e)
{
    if (setgroups(user->group_count, user->groups) < 0 || (user->gid != 0 && setgid(user->gid) < 0) ||
        (user->uid != 0 && setuid(user->uid) < 0))
        return err_sys(e, "become user %u:%u", user->uid, user->gid);
    return 0;
}

/* Under no_new_privs, execve grants a file's capabilities only as far as they are held already. */
static int hold_capabilities(uint64_t held, uint64_t ambient, uint64_t until_exec, struct err *e)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, sets) < 0)
        return err_sys(e, "read the capabilities");
    uint64_t known = (uint64_t)sets[1].permitted << 32 | sets[0].permitted;
    held &= known;
    ambient &= known;
    if (ambient & ~held)
        return err_set(e, EINVAL, "ambient capability %d is not among the container's capabilities",
                       __builtin_ctzll(ambient & ~held));
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        sets[i].effective = sets[i].permitted = (uint32_t)((held | until_exec) >> 32 * i);
        sets[i].inheritable = (uint32_t)(ambient >> 32 * i);
    }
    if (syscall(SYS_capset, &header, sets) < 0)
        return err_sys(e, "set the capabilities");
    for (unsigned capability = 0; capability < 64; capability++)
        if (ambient >> capability & 1 && prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) < 0)
            return err_sys(e, "make capability %u ambient", capability);
    return 0;
}

int confine_credentials(const StartContainer *container, const struct user *user, struct err *e)
{
    const Confinement *confinement = container->confinement;
    uint64_t capabilities = confinement ? confinement->capabilities : default_capabilities;
    if (container->privileged)
        capabilities = UINT64_MAX;
    if (bound_capabilities(capabilities, e) < 0)
        return -1;
    if (!confinement)
        return become(user, e);
    if (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 ||
        (confinement->no_new_privileges && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0))
        return err_sys(e, "limit the process's privileges");
    /* Loading a filter takes one or the other. */
    uint64_t until_exec =
        confinement->call_filter.len && !confinement->no_new_privileges ? CAPABILITY(SYS_ADMIN) : 0;
    if (become(user, e) < 0)
        return -1;
    return hold_capabilities(capabilities, confinement->ambient_capabilities, until_exec, e);
}

int confine_calls(const Confinement *confinement, struct err *e)
{
    if (!confinement || !confinement->call_filter.len)
        return 0;
    struct sock_fprog program = {(unsigned short)(confinement->call_filter.len / sizeof(struct sock_filter)),
                                 (struct sock_filter *)confinement->call_filter.data};
    unsigned flags = confinement->log_refused_calls ? SECCOMP_FILTER_FLAG_LOG : 0;
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) < 0
               ? err_sys(e, "load the seccomp filter")
               : 0;
}
