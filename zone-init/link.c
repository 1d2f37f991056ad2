#include "zone-init/link.h"

int link_apply(const Hedge__Net__Link *link, struct err *e)
{
    (void)link;
    return err_set(e, ENOSYS, "zones have no network yet");
}

bool link_read_traffic(Hedge__V1__Traffic *traffic)
{
    (void)traffic;
    return false;
}
