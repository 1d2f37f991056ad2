/* What zone-orchestrator's threads share. */
#pragma once

#include "orchestrator/daemons.h"

/* For each answer. Prometheus waits 10 s for all of them, and a person longer. */
enum { SCRAPE_TIMEOUT_MS = 3000, STATUS_TIMEOUT_MS = 20000 };

/* A reload replaces them, and the old ones stay valid. */
extern const struct settings *_Atomic current_settings;
