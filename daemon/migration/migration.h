/* Moving a running zone to another node: docs/migration.md. The target decides whether it has arrived. */
#pragma once

#include "daemon/zone.h"

/* At the start, and again when the settings change. */
int migration_listen(struct zoned *zoned, const struct settings *settings, struct err *e);

/* `token` is that of a claim, or "". Watches then find news in `zone->move`. */
int migration_begin(struct zone *zone, const char *node, const char *token, uint32_t longest_pause_ms,
                    struct err *e);
void migration_cancel(struct zone *zone);
void migration_yield_to_quarantine(struct zone *zone);

/* Returns 1 once it has gone, -1 once it is back as it was or has stopped, and else 0. */
int migration_outcome(const struct zone *zone, struct err *e);

/* Says what is under way, and for a zone in doubt how to decide. */
int migration_check_none(const struct zone *zone, struct err *e);
int migration_settle(struct zone *zone, bool runs_here, struct err *e);

/* For an id that an operator asks about. */
int migration_check_question(const struct zoned *zoned, const char *id, struct err *e);

/* On the target. Returns 1 if the migration of this id has brought its zone. If not, it never will. */
int migration_decide(struct zoned *zoned, const char *id, struct err *e);

static inline bool migration_is_in_doubt(const struct zone *zone)
{
    return zone->info->migration && zone->info->migration->is_in_doubt;
}

/* Whether it has to stand still, since another node runs it or may. */
static inline bool migration_holds(const struct zone *zone)
{
    return zone->info->migration && zone->info->migration->phase != MIGRATION_PHASE(LEAVING);
}

/* The steps of a zone's life. The first returns migration_holds. `domain` may be NULL. */
bool migration_advance(struct zone *zone);
void migration_adopt(struct zone *zone, const struct xen_domain *domain);

/* Blocks. */
int migration_return_address(const struct zoned *zoned, const char *home, char *zone, struct err *e);

/* takeover.c */

int migration_grant(struct zone *zone, const char *node, const char *pod, struct err *e);

/* A pod whose zone has moved away must not start afresh. */
int migration_check_pod(const struct zoned *zoned, const Hedge__V1__Network *network, struct err *e);

/* A pod takes a zone over only once. If that has ended, it starts afresh. */
bool takeover_is_due(struct zoned *zoned, const Hedge__V1__CreateRequest *request);

/* `ended` gets a zone that is awake, or a failure, and after that the takeover is gone. */
typedef void takeover_ended(void *owner, struct zone *zone, const struct err *failure);
struct takeover *takeover_begin(struct zoned *zoned, const Hedge__V1__CreateRequest *request,
                                takeover_ended *ended, void *owner, struct err *e);
void takeover_cancel(struct takeover *takeover);
