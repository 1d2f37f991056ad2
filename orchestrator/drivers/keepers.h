/* A thread for each driver that is declared, or has been, which keeps its zone as the settings have it. */
#pragma once

#include "lib/settings.h"
#include "orchestrator/exposition.h"

/* Waits a while for each to serve or fail, so that what systemd starts later finds them. */
int keepers_start(const struct settings *settings, struct err *e);

/* `settings` have become the current ones. */
int keepers_review(const struct settings *settings, struct err *e);

/* Not while it only restarts a zone that has served. */
bool keepers_is_failing(const char *name);

void metrics_of_drivers(struct exposition *to);
