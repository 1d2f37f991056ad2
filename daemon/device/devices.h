/* The PCI devices that zones have: docs/devices.md. */
#pragma once

#include "daemon/zone.h"

enum { ZONE_DEVICES_MAX = 16 };

/* Puts the addresses into a new zone's `info` in Linux's spelling, if it may have them. devices_forget frees
 * them. */
int devices_admit(struct zoned *zoned, const Hedge__V1__CreateRequest *request, Hedge__V1__Zone *info,
                  struct err *e);
void devices_forget(Hedge__V1__Zone *info);

/* Blocks. Gives a new domain its zone's devices, unless the root zone needs one of them. */
int devices_attach(const struct zone *zone, uint32_t domain, struct err *e);

/* Adds to a survey who has each, and what keeps all of them here. */
void devices_annotate(struct zoned *zoned, Hedge__V1__DeviceList *list);
