/* Shared by the files of sleep, and with migration, which is a sleep that ends on another node. */
#pragma once

#include "daemon/job.h"
#include "daemon/sleep/sleep.h"

int sleep_check_savable(const struct zone *zone, struct err *e);

/* Nothing is half done in it, which the records could not say. */
bool sleep_is_at_rest(const struct zone *zone);

/* Records that, and lets go of the zone. Its domain is yet to be suspended. */
int sleep_begin_falling(struct zone *zone, struct err *e);

void sleep_note_setback(struct zone *zone, const struct err *failure);
void sleep_retry_later(struct zone *zone);
void sleep_enter_phase(struct zone *zone, Hedge__V1__Sleep__Phase phase);

/* idle.c */
void idle_advance(struct zone *zone);
void idle_note_probe(struct zone *zone, const Hedge__Net__HttpsProbe *probe); /* that wakes it */
Hedge__Net__Probes idle_probes_to_answer(const struct zone *zone);            /* a view */
void idle_abandon(struct zone *zone);
void idle_charge_uncapped_time(struct zone *zone, uint64_t until);

/* waking.c */
void waking_begin(struct zone *zone);
void waking_take_up_domain(struct zone *zone); /* once it is on record */
void waking_place_disks(struct zone *zone);
void waking_advance(struct zone *zone);

/* jobs.c. The first leaves `job->memory`, `suspended_at` and `block_devices`, and the last two `job->built`.
 */
job_work job_save_domain, job_put_domain_away, job_rouse_domain, job_place_saved_disks, job_prepare_domain,
    job_restore_domain;

/* Rounds its CPU limit up to whole CPUs, since falling asleep and waking have deadlines. */
int sleep_loosen_cap(const struct zone *zone, struct err *e);

/* Blocks. Ends its warden, and gives zone-init this one of idm/wire.h's orders. */
int sleep_close_link(const struct zone *zone, const char *order, struct err *e);
