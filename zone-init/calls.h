/* The warden's calls. A request takes effect as it arrives; its call then waits for the outcome. */
#pragma once

#include "idm/idm.h"

extern const struct idm_handlers call_handlers;

void calls_advance(void);
