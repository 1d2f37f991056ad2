/* How a zone's kernel is run, as users write it: docs/resources.md. */
#pragma once

#include <strings.h>

#include "lib/base.h"

enum zone_mode { MODE_PV, MODE_PVH, MODE_AUTO };

static inline int zone_mode_parse(const char *text, enum zone_mode *mode, struct err *e)
{
    static const char *const names[] = {[MODE_PV] = "pv", [MODE_PVH] = "pvh", [MODE_AUTO] = "auto"};
    for (*mode = MODE_PV; *mode <= MODE_AUTO; ++*mode)
        if (strcasecmp(text, names[*mode]) == 0)
            return 0;
    return err_set(e, EINVAL, "\"%.60s\" is not pv, pvh or auto", text);
}
