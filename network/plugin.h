/* Running one CNI plugin. */
#pragma once

#include <jansson.h>

#include "lib/settings.h"

struct plugin_call {
    const struct settings *settings;
    const char *command; /* ADD or DEL */
    const char *zone, *namespace_path, *arguments;
    int client; /* once this socket is closed at its other end, the plugin has little time left; or -1 */
};

/* The directories, with a colon between them. */
never_null char *plugin_search_path(const struct settings *settings);

/* Returns the path of its program, or NULL. */
char *plugin_find(const struct settings *settings, const char *type, struct err *e);

/* `previous` may be NULL. If `result` is not NULL, it takes the JSON object that the plugin has to print. */
int plugin_run(const struct plugin_call *call, json_t *plugin, json_t *previous, json_t **result,
               struct err *e);
