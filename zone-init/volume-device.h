/* A volume that is one device node. */
#pragma once

#include "lib/base.h"
#include "zone-init/wire.h"

/* In a child. Makes the node at `path`, once the kernel has the device. */
int volume_device_make(const Hedge__Idm__Device *device, const char *path, struct err *e);
