/* For the programs that face a zone: limits, capabilities, and seccomp filters written out by hand, since
 * libseccomp's work would be repeated at every zone's start. */
#pragma once

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "lib/base.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define PERMIT BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define KILL BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)
/* How a filter begins. */
#define LOAD_NATIVE_CALL \
    LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0), KILL, LOAD(nr)
/* How one ends whose program has libraries that may try more, and do without. */
#define NO_SUCH_CALL BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS)
#define ALLOW(call) SKIP_UNLESS(SYS_##call, 1), PERMIT
/* Compares the low 32 bits, which are all that the kernel uses of these arguments. */
#define ALLOW_WITH(call, argument, value) \
    SKIP_UNLESS(SYS_##call, 4), LOAD(args[argument]), SKIP_UNLESS(value, 1), PERMIT, KILL

/* Sets both the soft and the hard limit. */
int confine_limit(int resource, rlim_t value, struct err *e);

/* Keeps those of the first 32 that are in `kept`. Nothing can be gained after it, or the process traced. */
int confine_capabilities(uint32_t kept, struct err *e);

/* With the group of that number alone, and no capabilities. It clears the signal at the parent's death. */
int confine_to_user(uid_t user, struct err *e);

/* Filters the system calls of all threads. */
int confine_calls(const struct sock_filter *filter, size_t length, struct err *e);
