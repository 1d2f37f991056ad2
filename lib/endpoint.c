#include "lib/endpoint.h"

#include <stdio.h>
#include <strings.h>

#include "lib/text.h"

static bool read_place(const char *text, struct rule *place)
{
    struct err ignored; /* it would speak of a rule */
    if (!text_is_word(text, RULE_LENGTH_MAX, "*/"))
        return false;
    /* A rule takes a name of one label only with a dot at its end. */
    int host = (int)strcspn(text, ".:[");
    scoped_free char *full =
        xasprintf("%.*s%s%s", host, text, host && text[host] == ':' ? "." : "", text + host);
    if (rule_parse(full, place, &ignored) < 0)
        return false;
    return place->first_port && place->first_port == place->last_port;
}

static const char *find_fault(const char *text, struct endpoint *endpoint)
{
    const char *equals = strchr(text, '='), *target = equals ? equals + 1 : text;
    scoped_free char *inside = xstrndup(text, strcspn(text, "="));
    struct rule place;
    if (!read_place(inside, &place) || place.host != HOST_NAME || text_equal(place.name, "localhost"))
        return "it has to begin with NAME:PORT, where the zone finds it, and that cannot be localhost or an address";
    memcpy(endpoint->name, place.name, sizeof endpoint->name);
    endpoint->port = place.first_port;
    if (!equals || strncasecmp(target, "unix:", strlen("unix:")) != 0)
        return read_place(target, &endpoint->target) ? NULL
                                                     : "what follows = is neither HOST:PORT nor unix:/PATH";
    const char *path = target + strlen("unix:");
    if (*path != '/' || strlen(path) > ENDPOINT_PATH_MAX)
        return "the path of its socket has to be absolute, and at most 107 bytes long";
    snprintf(endpoint->path, sizeof endpoint->path, "%s", path);
    return NULL;
}

int endpoint_parse(const char *text, struct endpoint *endpoint, struct err *e)
{
    *endpoint = (struct endpoint){0};
    const char *fault = find_fault(text, endpoint);
    return fault ? err_set(e, EINVAL, "the endpoint \"%.100s\": %s", text, fault) : 0;
}
