/* What the plugins are told about one zone. */
#pragma once

#include "network/configuration.h"
#include "proto/zones.pb-c.h"

/* Gives each plugin the `runtimeConfig` that its `capabilities` ask for. */
int capabilities_apply(json_t *plugins, const Hedge__V1__Network *network, struct err *e);

/* For CNI_ARGS. */
never_null char *capabilities_arguments(const Hedge__V1__Network *network);
