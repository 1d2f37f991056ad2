/* Xen keeps its log in a small ring, which a reboot loses. This copies it to STATE/logs/xen.log. */
#pragma once

#include "daemon/zoned.h"

/* Adds what is new. Fails only if Xen does not answer. */
int xen_log_save(struct zoned *zoned, struct err *e);
