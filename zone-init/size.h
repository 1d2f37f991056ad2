/* The zone's size: what zoned allows, and what the load calls for within that. A child does what may block.
 */
#pragma once

#include "lib/base.h"
#include "zone-init/wire.h"

int size_open(struct err *e);

/* `size` may be NULL. */
int size_apply(const Size *size, bool give_back, struct err *e);
uint64_t size_memory_ceiling(void);

/* Whether all that was asked has been done. If so, `size_result` says how it went. */
bool size_is_settled(void);
int size_result(struct err *e);

/* Programs count the CPUs when they start, so call this until it is true before starting one. */
bool size_has_usual_cpus(void);

/* With each heartbeat: an idle zone has no other reason to wake. */
void size_follow_load(void);

void size_advance(void);
