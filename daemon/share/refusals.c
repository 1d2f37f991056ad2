#include "daemon/share/refusals.h"

#include <sys/eventfd.h>

static int counter = -1;

int refusals_open(struct err *e)
{
    counter = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return counter == REFUSALS_FD ? 0 : err_set(e, EBADF, "descriptor %d is not the next one", REFUSALS_FD);
}

void refusals_count(void)
{
    eventfd_write(counter, 1);
}
