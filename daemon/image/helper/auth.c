/* Basic authentication, and the token protocol of the distribution specification. */
#include <ctype.h>

#include "daemon/image/helper/manifest.h"
#include "daemon/image/helper/registry.h"
#include "lib/text-append.h"
#include "lib/text.h"

enum { TOKEN_ANSWER_MAX = 1 << 20 };

/* Copies a quoted or bare value, and moves past it. */
static char *take_value(const char **cursor)
{
    const char *at = *cursor;
    char *value = xcalloc(1, strlen(at) + 1), *out = value;
    bool quoted = *at == '"';
    for (at += quoted; *at && !strchr(quoted ? "\"" : ", \t", *at); at++) {
        at += quoted && at[0] == '\\' && at[1];
        *out++ = *at;
    }
    *cursor = at + (quoted && *at);
    return value;
}

char *challenge_parameter(const char *challenge, const char *name)
{
    for (const char *at = challenge; *(at += strspn(at, ", \t"));) {
        size_t length = strcspn(at, "=, \t");
        bool wanted = length == strlen(name) && strncasecmp(at, name, length) == 0;
        at += length + strspn(at + length, " \t");
        if (*at != '=')
            continue;
        at += 1 + strspn(at + 1, " \t");
        scoped_free char *value = take_value(&at);
        if (wanted)
            return pointer_take(value);
    }
    return NULL;
}

static bool has_password(const struct registry *registry)
{
    return registry->credentials && (*registry->credentials->username || *registry->credentials->password);
}

static bool has_identity_token(const struct registry *registry)
{
    return registry->credentials && *registry->credentials->identity_token;
}

static int denied(const struct registry *registry, struct err *e)
{
    scoped_free char *host = url_host(registry->url);
    if (has_password(registry) || has_identity_token(registry) ||
        (registry->credentials && *registry->credentials->registry_token))
        return err_set(e, EACCES,
                       "unauthorized: wrong user name, password or token for %s, or no access to %s", host,
                       registry->repository);
    return err_set(e, EACCES, "unauthorized: %s needs credentials for %s, or has no such repository", host,
                   registry->repository);
}

int registry_refusal(const struct registry *registry, const struct http_response *response, struct err *e)
{
    long status = response->status;
    if (status == 401 && response->from_origin)
        return denied(registry, e);
    scoped_free char *host = url_host(registry->url);
    json_auto_t *body = json_loads(response->complaint, 0, NULL);
    const char *message = json_text(json_array_get(json_field(body, "errors"), 0), "message");
    bool may_pass = status == 408 || status == 429 || (status >= 500 && status != 501);
    int code = may_pass ? EAGAIN : status == 404 ? ENOENT : status == 401 || status == 403 ? EACCES : EPROTO;
    const char *meaning = status == 404    ? "not found: "
                          : status == 429  ? "too many requests: "
                          : code == EACCES ? "access denied: "
                                           : "";
    return err_set(e, code, "%s%s%s answered HTTP %ld%s%.200s", meaning,
                   response->from_origin ? "" : "a redirect from ", host, status, *message ? ": " : "",
                   message);
}

static void add_field(char **fields, const char *name, const char *value)
{
    if (!value)
        return;
    char *escaped = curl_easy_escape(NULL, value, 0);
    text_append(fields, "%s%s=%s", *fields ? "&" : "", name, escaped ?: "");
    curl_free(escaped);
}

bool token_is_valid(const char *token)
{
    const char *end = token;
    while (isgraph((unsigned char)*end))
        end++;
    return end > token && !*end;
}

static int keep_token(char **kept, const struct http_body *body, struct err *e)
{
    json_auto_t *answer = json_loadb(body->data ?: "", body->size, 0, NULL);
    const char *token =
        *json_text(answer, "token") ? json_text(answer, "token") : json_text(answer, "access_token");
    if (!token_is_valid(token))
        return err_set(e, EPROTO, "the registry's token service gave no valid token");
    free(*kept);
    *kept = xstrdup(token);
    return 0;
}

/* The place for the token of a host that we were redirected to. When all are taken, the last is reused. */
static char **host_token_place(struct registry *registry, const char *url)
{
    size_t i = 0;
    while (i < MIN(registry->host_token_count, HOST_TOKENS_MAX - 1) &&
           !url_same_origin(registry->host_tokens[i].url, url))
        i++;
    registry->host_token_count = MAX(registry->host_token_count, i + 1);
    struct host_token *place = &registry->host_tokens[i];
    free(place->url);
    free(place->token);
    *place = (struct host_token){.url = xstrdup(url)};
    return &place->token;
}

static int fetch_token(struct registry *registry, const struct http_response *refusal, const char *challenge,
                       struct err *e)
{
    scoped_free char *asker = http_last_url(&registry->http);
    scoped_free char *realm = challenge_parameter(challenge, "realm");
    scoped_free char *service = challenge_parameter(challenge, "service");
    scoped_free char *scope =
        challenge_parameter(challenge, "scope") ?: xasprintf("repository:%s:pull", registry->repository);
    if (url_check_step(asker, realm ?: "", e) < 0 || !realm)
        return -1;
    scoped_free char *fields = NULL;
    add_field(&fields, "service", service);
    add_field(&fields, "scope", scope);
    scoped_free char *query = xasprintf("%s%c%s", realm, strchr(realm, '?') ? '&' : '?', fields);
    scoped(http_body_free) struct http_body body = {.limit = TOKEN_ANSWER_MAX};
    struct http_request request = {.url = query, .take = http_body_take, .context = &body};
    if (refusal->from_origin && has_identity_token(registry)) {
        add_field(&fields, "grant_type", "refresh_token");
        add_field(&fields, "client_id", "hedge");
        add_field(&fields, "refresh_token", registry->credentials->identity_token);
        request.url = realm;
        request.form = fields;
    } else if (refusal->from_origin && has_password(registry)) {
        request.username = registry->credentials->username;
        request.password = registry->credentials->password;
    }
    struct http_response response;
    if (http_fetch(&registry->http, &request, &response, e) < 0)
        return err_wrap(e, "get a token");
    if (response.status == 200)
        return keep_token(refusal->from_origin ? &registry->token : host_token_place(registry, asker), &body,
                          e);
    if (response.status == 400 || response.status == 401 || response.status == 403)
        return registry_refusal(registry, refusal, e);
    response.complaint[0] = '\0'; /* it might quote what we sent */
    registry_refusal(registry, &response, e);
    return err_wrap(e, "get a token");
}

int registry_sign_in(struct registry *registry, const struct http_response *response, struct err *e)
{
    bool offers_basic = false;
    const char *challenge = NULL;
    for (size_t i = 0; (challenge = http_header(&registry->http, "WWW-Authenticate", i)); i++) {
        const char *bearer = strcasestr(challenge, "Bearer ");
        if (bearer && (bearer == challenge || bearer[-1] == ',' || (bearer[-1] == ' ' && bearer[-2] == ',')))
            return fetch_token(registry, response, bearer, e);
        offers_basic |= strcasestr(challenge, "Basic") != NULL;
    }
    if (!response->from_origin || !offers_basic || !has_password(registry) || registry->wants_password)
        return registry_refusal(registry, response, e);
    registry->wants_password = true;
    return 0;
}
