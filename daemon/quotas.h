/* How often a zone has met its quotas: docs/security.md. */
#pragma once

#include "daemon/zone.h"

/* Counts once more each that is full now, of those that Xen, xenstored or Linux enforce without counting. */
void quotas_look(struct zone *zone);

/* With what its warden has counted. */
Hedge__V1__QuotaHits quotas_hits(const struct zone *zone);
