/* What each zone's filter is made from. These files end with the boot, as the filters do. */
#pragma once

#include "lib/settings.h"
#include "lib/uuid.h"
#include "network/zone-net.h"

never_null char *filter_record_path(const struct settings *settings, const char *zone);

/* Both return a message to free, or NULL. A zone without one is ENOENT. */
Hedge__Net__Filter *filter_record_read(const struct settings *settings, const char *zone, struct err *e);
Hedge__Net__Filter *filter_record_read_file(const char *path, struct err *e);

int filter_record_write(const struct settings *settings, const Hedge__Net__Filter *filter, struct err *e);

/* The zones that have one. The caller frees the result. */
struct uuid_text *filter_record_list(const struct settings *settings, size_t *count);
