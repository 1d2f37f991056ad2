#pragma once

#include "lib/base.h"
#include "proto/zones.pb-c.h"

/* Blocks. The node's PCI devices but its bridges, as the root zone sees them: without their zones, and with
 * only their own obstacles. */
Hedge__V1__DeviceList *survey_devices(void);

/* Whether that disk or partition is reached through that device. */
bool survey_has_disk(const char *address, dev_t disk);
