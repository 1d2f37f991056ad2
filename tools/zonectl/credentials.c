#include "tools/zonectl/credentials.h"

#include <resolv.h>

#include "daemon/image/reference.h"
#include "lib/json-member.h"
#include "lib/text-file.h"
#include "lib/text.h"

#define DOCKER_HUB_KEY "https://index.docker.io/v1/"
#define CONFIG_MAX (4 * MIB)

static int object_member(json_t *object, const char *name, json_t **value, struct err *e)
{
    *value = json_member(object, name);
    return *value && !json_is_object(*value) ? err_set(e, EINVAL, "\"%s\" is not an object", name) : 0;
}

/* Sets *text to a copy, unless the member is absent or empty. */
static int text_member(json_t *object, const char *name, char **text, struct err *e)
{
    json_t *value = json_member(object, name);
    if (value && !json_is_string(value))
        return err_set(e, EINVAL, "\"%s\" is not a string", name);
    if (json_string_length(value) > 0)
        *text = xstrdup(json_string_value(value));
    return 0;
}

static bool key_names_host(const char *key, const char *host)
{
    const char *scheme_end = strstr(key, "://"), *start = scheme_end ? scheme_end + strlen("://") : key;
    scoped_free char *named = xstrndup(start, strcspn(start, "/"));
    if (strcasecmp(named, "index.docker.io") == 0 || strcasecmp(named, "registry-1.docker.io") == 0)
        return text_equal(host, DOCKER_HUB);
    return strcasecmp(named, host) == 0;
}

/* The key that `docker login` would write. */
static const char *server_of(const char *host)
{
    return text_equal(host, DOCKER_HUB) ? DOCKER_HUB_KEY : host;
}

static const char *key_for(json_t *object, const char *host)
{
    if (json_object_get(object, server_of(host)))
        return server_of(host);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        if (key_names_host(json_object_iter_key(at), host))
            return json_object_iter_key(at);
    return NULL;
}

static int auth_decode(const char *auth, struct credentials *found, struct err *e)
{
    scoped_free char *pair = xcalloc(strlen(auth) + 1, 1);
    int size = b64_pton(auth, (uint8_t *)pair, strlen(auth));
    char *colon = strchr(pair, ':');
    if (size < 0 || !colon)
        return err_set(e, EINVAL, "\"auth\" is not USER:PASSWORD in base64");
    free(found->username);
    free(found->password);
    found->username = xstrndup(pair, colon - pair);
    found->password = xstrdup(colon + 1);
    return 0;
}

static int read_entry(json_t *auths, const char *key, struct credentials *found, struct err *e)
{
    json_t *entry = json_object_get(auths, key);
    if (!json_is_object(entry) && !json_is_null(entry))
        return err_set(e, EINVAL, "it is not an object");
    scoped_free char *auth = NULL;
    if (text_member(entry, "username", &found->username, e) < 0 ||
        text_member(entry, "password", &found->password, e) < 0 ||
        text_member(entry, "identitytoken", &found->identity_token, e) < 0 ||
        text_member(entry, "auth", &auth, e) < 0)
        return -1;
    return auth ? auth_decode(auth, found, e) : 0;
}

/* Returns 1 if a helper knew the host. */
static int ask_helper(json_t *config, const char *host, struct credentials *found, struct err *e)
{
    json_t *helpers = NULL;
    if (object_member(config, "credHelpers", &helpers, e) < 0)
        return -1;
    const char *key = key_for(helpers, host);
    scoped_free char *helper = NULL;
    if (text_member(key ? helpers : config, key ?: "credsStore", &helper, e) < 0)
        return -1;
    json_auto_t *answer = NULL;
    int known = helper ? credential_helper_ask(helper, server_of(host), &answer, e) : 0;
    if (known <= 0)
        return known;
    const char *username = json_string_value(json_member(answer, "Username")) ?: "";
    const char *secret = json_string_value(json_member(answer, "Secret")) ?: "";
    if (!*secret)
        return 0;
    if (text_equal(username, "<token>"))
        *found = (struct credentials){.identity_token = xstrdup(secret)};
    else
        *found = (struct credentials){.username = xstrdup(username), .password = xstrdup(secret)};
    return 1;
}

static int search(json_t *config, const char *host, struct credentials *found, struct err *e)
{
    if (!json_is_object(config))
        return err_set(e, EINVAL, "it does not hold a JSON object");
    json_t *auths = NULL;
    int known = object_member(config, "auths", &auths, e) < 0 ? -1 : ask_helper(config, host, found, e);
    const char *key = key_for(auths, host);
    if (known != 0 || !key)
        return known;
    return read_entry(auths, key, found, e) < 0 ? err_wrap(e, "the entry for %s", host) : 0;
}

static char *config_path(void)
{
    const char *directory = getenv("DOCKER_CONFIG"), *home = getenv("HOME");
    if (directory && *directory)
        return xasprintf("%s/config.json", directory);
    return home && *home ? xasprintf("%s/.docker/config.json", home) : NULL;
}

int credentials_find(const char *host, struct credentials *found, struct err *e)
{
    *found = (struct credentials){0};
    scoped_free char *path = config_path();
    if (!path)
        return 0;
    scoped_free char *text = text_file_read(path, CONFIG_MAX, e);
    if (!text)
        return e->code == ENOENT ? 0 : -1;
    if (!text[strspn(text, " \t\n")])
        return 0;
    json_error_t problem; /* its text quotes the file, so only its place is shown */
    json_auto_t *config = json_loads(text, 0, &problem);
    if (!config)
        return err_set(e, EINVAL, "%s:%d:%d: not valid JSON in UTF-8", path, problem.line, problem.column);
    return search(config, host, found, e) < 0 ? err_wrap(e, "%s", path) : 0;
}

void credentials_free(struct credentials *credentials)
{
    free(credentials->username);
    free(credentials->password);
    free(credentials->identity_token);
}
