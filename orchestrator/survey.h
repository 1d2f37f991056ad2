/* The state of the daemons and of what is installed, as of now. It blocks. */
#pragma once

#include "orchestrator/daemons.h"

struct survey {
    Hedge__V1__ServiceList *list;                   /* a service for each daemon, in their order */
    Hedge__V1__DaemonReport *reports[DAEMON_COUNT]; /* NULL for one that is not healthy */
};

struct survey survey_take(const struct settings *settings, uint64_t timeout_ms);
void survey_free(struct survey *survey);
