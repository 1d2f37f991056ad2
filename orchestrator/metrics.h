/* The metrics. Their names are a promise: docs/metrics.md. */
#pragma once

#include "orchestrator/exposition.h"
#include "orchestrator/survey.h"

/* Asks the daemons, and so blocks. What one does not answer is left out. No zone is asked anything. */
never_null char *metrics_gather(const struct settings *settings);

void metrics_of_daemons(struct exposition *to, const struct survey *survey);
void metrics_of_zones(struct exposition *to, const Hedge__V1__UsageList *usage);
