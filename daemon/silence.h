/* How much of a zone's silence is its own fault. */
#pragma once

#include "tools/xen/xen.h"

/* Of `elapsed_ns`, the time in which the domain could have answered: none while it is paused, and only
 * what it was given while it waits for a CPU. */
uint64_t silence_counted(const struct xen_domain *domain, uint64_t earlier_cpu_ns, uint64_t elapsed_ns);

/* Whether so many are silent that the node is the likelier cause: `alert_zones`, and half of all. */
bool silence_is_widespread(size_t silent, size_t running, uint64_t alert_zones);
