#include "lib/confine.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>

int confine_limit(int resource, rlim_t value, struct err *e)
{
    if (setrlimit(resource, &(struct rlimit){value, value}) < 0)
        return err_sys(e, "set resource limit %d", resource);
    return 0;
}

int confine_capabilities(uint32_t kept, struct err *e)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{.effective = kept, .permitted = kept}};
    if (syscall(SYS_capset, &header, sets) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return err_sys(e, "drop privileges");
    return 0;
}

int confine_to_user(uid_t user, struct err *e)
{
    if (setgroups(0, NULL) < 0 || setresgid(user, user, user) < 0 || setresuid(user, user, user) < 0)
        return err_sys(e, "become user %u", user);
    /* Leaving root has done this already, unless a secure bit was inherited. */
    return confine_capabilities(0, e);
}

int confine_calls(const struct sock_filter *filter, size_t length, struct err *e)
{
    struct sock_fprog program = {.len = (unsigned short)length, .filter = (struct sock_filter *)filter};
    int flags = SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) < 0)
        return err_sys(e, "install the system call filter");
    return 0;
}
