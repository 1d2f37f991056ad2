#include "cri/seccomp/filter.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>

#include "lib/file.h"

int filter_begin(struct filter *filter, uint32_t default_action, bool with_32_bits, struct err *e)
{
    enum { BINARY_TREE = 2 };
    *filter = (struct filter){.rules = seccomp_init(default_action), .default_action = default_action};
    if (!filter->rules || (with_32_bits && seccomp_arch_add(filter->rules, SCMP_ARCH_X86) < 0) ||
        seccomp_attr_set(filter->rules, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE) < 0)
        return err_set(e, EINVAL, "libseccomp does not take its default action");
    return 0;
}

void filter_free(struct filter *filter)
{
    seccomp_release(pointer_take(filter->rules));
}

static bool tests_an_argument_twice(const struct scmp_arg_cmp *conditions, unsigned count)
{
    unsigned seen = 0;
    for (unsigned i = 0; i < count; i++) {
        if (seen >> conditions[i].arg & 1)
            return true;
        seen |= 1U << conditions[i].arg;
    }
    return false;
}

int filter_add(struct filter *filter, const char *name, uint32_t action,
               const struct scmp_arg_cmp *conditions, unsigned count, struct err *e)
{
    int number = seccomp_syscall_resolve_name(name), result = 0;
    if (number == __NR_SCMP_ERROR)
        return 0;
    int number_32 = seccomp_syscall_resolve_name_arch(SCMP_ARCH_X86, name);
    filter->newest_64 = MAX(filter->newest_64, number);
    filter->newest_32 = MAX(filter->newest_32, number_32);
    if (action == filter->default_action)
        return 0;
    /* libseccomp cannot ask for both, so runc takes them for alternatives. */
    if (tests_an_argument_twice(conditions, count))
        for (unsigned i = 0; i < count && result == 0; i++)
            result = seccomp_rule_add_array(filter->rules, action, number, 1, &conditions[i]);
    else
        result = seccomp_rule_add_array(filter->rules, action, number, count, conditions);
    return result < 0 ? err_code(e, -result, "add the rule for %s", name) : 0;
}

/* A C library tries a new call first, and goes back to the old one only after ENOSYS. */
static int write_newer_calls_check(const struct filter *filter, int fd)
{
    uint32_t kind = filter->default_action & SECCOMP_RET_ACTION_FULL;
    if (kind == SCMP_ACT_ALLOW || kind == SCMP_ACT_LOG || kind == SCMP_ACT_TRACE(0) || !filter->newest_64)
        return 0;
    const struct sock_filter check[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 0, 2),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, (uint32_t)filter->newest_64, 2, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, (uint32_t)filter->newest_32, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
    };
    return write_all(fd, check, sizeof check);
}

int filter_compile(const struct filter *filter, ProtobufCBinaryData *program, struct err *e)
{
    scoped_fd int fd = memfd_create("filter", MFD_CLOEXEC);
    if (fd < 0 || write_newer_calls_check(filter, fd) < 0)
        return err_sys(e, "make room for the filter");
    int result = seccomp_export_bpf(filter->rules, fd);
    if (result < 0)
        return err_code(e, -result, "compile it");
    size_t size = (size_t)lseek(fd, 0, SEEK_CUR);
    if (size > BPF_MAXINSNS * sizeof(struct sock_filter))
        return err_set(e, E2BIG, "it takes more than the %d instructions that Linux allows", BPF_MAXINSNS);
    scoped_free uint8_t *data = xcalloc(1, size);
    if (pread(fd, data, size, 0) != (ssize_t)size)
        return err_sys(e, "read the filter back");
    *program = (ProtobufCBinaryData){size, pointer_take(data)};
    return 0;
}
