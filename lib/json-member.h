#pragma once

#include <jansson.h>
#include <strings.h>

/* As Go programs read JSON, Docker and containerd among them: a name in any letter case, and null as absent.
 */
static inline json_t *json_member(json_t *object, const char *name)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (object, key, value)
        if (strcasecmp(key, name) == 0 && !json_is_null(value))
            return value;
    return NULL;
}
