/* What makes an anonymous zone a particular one: name, entropy, clock, resolver, user namespace, sysctls and
 * kernel modules. */
#pragma once

#include "lib/base.h"
#include "zone-init/wire.h"

/* Applies the request, and begins to mount the kernel's addons if they are not mounted yet. */
int configure_apply(const Configure *request, struct err *e);
void configure_advance(void);

/* The zone has been configured, and no child is at work on that: containers may start. */
bool configure_is_settled(void);

/* Once it is settled: what such a child could not do, or NULL. */
const struct err *configure_failure(void);
bool configure_has_modules(void);
