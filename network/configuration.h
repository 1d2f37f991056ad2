/* The node's CNI configuration, as a JSON array of its plugins, each with the network's name and version. */
#pragma once

#include <jansson.h>

#include "lib/settings.h"

/* Hedge's own network, 10.87.0.0/16. */
#define OWN_BRIDGE "hedge0"
#define OWN_PREFIX 10, 87

/* From the directory's first file by name, as containerd does. Fails with ENODATA if there is none, and also
 * fails if a plugin is not installed. */
json_t *configuration_load(const struct settings *settings, struct err *e);

/* For a node that has none. */
json_t *configuration_of_own_bridge(const struct settings *settings, struct err *e);

const char *configuration_text(const json_t *object, const char *key); /* "" if it is missing */
