/* Messages as JSON: the schema's field names, every field present, enums as lower-case names, bytes as
 * strings, and times as RFC 3339 or null. */
#pragma once

#include <jansson.h>

#include "lib/base.h"

json_t *message_json(const void *message);

/* Both release `json`. */
void print_json(json_t *json);
void print_json_line(json_t *json);
