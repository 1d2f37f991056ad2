/* Shared by the files of migration. Each connection has a thread, which reaches zones only through on_loop.
 */
#pragma once

#include "daemon/migration/migration.h"
#include "daemon/migration/peer.h"

/* Blocks while the loop calls `step`: at once, and then at each change of a zone, for as long as it returns
 * 0. It returns 1 when it is done. `awaited` names that in the error after `timeout_ms`. */
typedef int loop_step(void *context, struct err *e);
int on_loop_until(struct zoned *zoned, loop_step *step, void *context, const char *awaited,
                  uint64_t timeout_ms, struct err *e);
#define on_loop(zoned, step, context, e) on_loop_until(zoned, step, context, NULL, 0, e)

/* handover.c: the ends of a departure, on the loop. */
void handover_complete(struct zone *zone);
void handover_undo(struct zone *zone, const struct err *failure);
void handover_doubt(struct zone *zone, const struct err *failure);

/* departure.c */
void departure_start(struct zone *zone, const char *token, uint32_t longest_pause_ms);
void departure_cut(struct departure *departure, const struct err *cause);

/* arrival.c. Those that take a peer serve its connection. */
int arrival_serve(struct zoned *zoned, struct peer *peer, const Hedge__Migration__Offer *offer,
                  struct err *e);
int arrival_take_memory(struct zoned *zoned, struct peer *peer, const char *id, struct err *e);
int arrival_answer_inquiry(struct zoned *zoned, struct peer *peer, const char *id, struct err *e);
void arrival_advance(struct arrival *arrival);

/* takeover.c. The second gives NULL if nobody waits for a zone with that token. */
int takeover_serve_claim(struct zoned *zoned, struct peer *peer, const Hedge__Migration__Claim *claim,
                         struct err *e);
const Hedge__V1__CreateRequest *takeover_find(const struct zoned *zoned, const char *token);

/* images.c, on a thread. The first fills in an image's names. */
int images_name(const struct zoned *zoned, Hedge__Migration__Image *image, struct err *e);
int images_send(const struct zoned *zoned, struct peer *peer, char *id,
                void (*sent)(void *context, uint64_t bytes), void *context, struct err *e);
int images_fetch_missing(const struct zoned *zoned, struct peer *peer, const Hedge__Migration__Offer *offer,
                         struct err *e);
