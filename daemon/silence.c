#include "daemon/silence.h"

uint64_t silence_counted(const struct xen_domain *domain, uint64_t earlier_cpu_ns, uint64_t elapsed_ns)
{
    if (domain->state != DOMAIN_RUNNING)
        return 0;
    if (domain->idle)
        return elapsed_ns;
    return MIN(elapsed_ns, (domain->cpu_ns - earlier_cpu_ns) / MAX(domain->vcpus, 1));
}

bool silence_is_widespread(size_t silent, size_t running, uint64_t alert_zones)
{
    return silent >= alert_zones && 2 * silent >= running;
}
