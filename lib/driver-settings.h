/* The entries under `drivers` in hedge.yaml. */
#pragma once

#include "lib/config.h"
#include "lib/settings.h"

enum driver_kind { DRIVER_OF_NETWORK, DRIVER_OF_STORAGE, DRIVER_OF_GPU, DRIVER_KINDS };
enum { DRIVER_FILES_MAX = 8 };

extern const struct config_key driver_keys[];
/* The last is the one that has just been read. */
int driver_check_last(const struct settings *settings, struct err *e);

const struct driver_settings *driver_find(const struct settings *settings, const char *name);

enum driver_kind driver_kind(const struct driver_settings *driver);
const char *driver_kind_name(const struct driver_settings *driver); /* in lower case */

const char *driver_image(const struct driver_settings *driver);
uint64_t driver_server_memory(const struct driver_settings *driver);
uint64_t driver_zone_memory(const struct driver_settings *driver);

/* Of all the shared GPUs together. */
uint64_t driver_count_shares(const struct settings *settings);
