#include "network/probes/confinement.h"

#include "lib/confine.h"

/* Only ASan needs sigaltstack. */
static const struct sock_filter permitted[] = {
    LOAD_NATIVE_CALL,
    ALLOW(poll),
    ALLOW(recvfrom),
    ALLOW(sendto),
    ALLOW(read),
    ALLOW(write),
    ALLOW(newfstatat),
    ALLOW(clock_gettime),
    ALLOW(gettimeofday),
    ALLOW(time),
    ALLOW(getrandom),
    ALLOW(getpid),
    ALLOW(futex),
    ALLOW(brk),
    ALLOW(mmap),
    ALLOW(munmap),
    ALLOW(restart_syscall),
    ALLOW(sigaltstack),
    ALLOW(exit_group),
    NO_SUCH_CALL,
};

int probes_confine(const struct settings *settings, struct err *e)
{
    return confine_to_user((uid_t)settings->zones.first_uid, e) < 0
               ? -1
               : confine_calls(permitted, COUNT_OF(permitted), e);
}
