/* Shared by the files of sleep. */
#pragma once

#include "daemon/job.h"
#include "daemon/sleep/sleep.h"

void sleep_note_setback(struct zone *zone, const struct err *failure);
void sleep_retry_later(struct zone *zone);
void sleep_enter_phase(struct zone *zone, Hedge__V1__Sleep__Phase phase);

/* idle.c */
void idle_advance(struct zone *zone);

/* waking.c */
void waking_begin(struct zone *zone);
void waking_advance(struct zone *zone);

/* jobs.c. The first leaves `job->memory`, and the third `job->built`. */
job_work job_save_domain, job_put_domain_away, job_restore_domain, job_rouse_domain, job_place_saved_disks;
