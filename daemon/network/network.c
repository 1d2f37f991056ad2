#include "daemon/network/network.h"

int network_check(const Hedge__V1__Network *network, struct err *e)
{
    return network ? err_set(e, ENOSYS, "zones have no network yet") : 0;
}

bool network_advance(struct zone *zone)
{
    return !zone->info->network;
}

void network_abandon(struct zone *zone)
{
    zone->network = NULL;
}

char *network_resolver_text(const struct zone *zone)
{
    (void)zone;
    return xstrdup("");
}

char *network_hosts_text(const struct zone *zone)
{
    (void)zone;
    return xstrdup("");
}

int network_release(const struct zone *zone, struct err *e)
{
    (void)zone, (void)e;
    return 0;
}
