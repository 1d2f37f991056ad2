/* What a zone is told about names. */
#pragma once

#include "lib/base.h"

/* The text of a resolv.conf without its loopback servers, which in a zone would be the zone. Counts the
 * others. */
never_null char *resolver_without_loopback(const char *text, size_t *servers);
