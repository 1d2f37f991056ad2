#include "network/probes/confinement.h"

#include "lib/confine.h"

/* Only ASan needs sigaltstack. */
static const struct sock_filter permitted[] = {
    LOAD_NATIVE_CALL, ALLOW(poll),      ALLOW(recvfrom),        ALLOW(sendto),        ALLOW(read),
    ALLOW(close),     ALLOW(write),     ALLOW(newfstatat),      ALLOW(clock_gettime), ALLOW(gettimeofday),
    ALLOW(time),      ALLOW(getrandom), ALLOW(getpid),          ALLOW(futex),         ALLOW(brk),
    ALLOW(mmap),      ALLOW(munmap),    ALLOW(restart_syscall), ALLOW(sigaltstack),   ALLOW(exit_group),
    NO_SUCH_CALL,
};

int probes_confine_calls(struct err *e)
{
    return confine_calls(permitted, COUNT_OF(permitted), e);
}
