#include "daemon/image/helper/registry.h"

#include <time.h>

#include "daemon/image/helper/helper.h"
#include "lib/text.h"
#include "lib/units.h"

enum {
    ATTEMPTS = 5, /* in a row that bring nothing new */
    MIRROR_ATTEMPTS = 2,
    RESUMES_MAX = 100,
    SIGN_INS_MAX = 8, /* in one attempt, along its redirects */
    FIRST_PAUSE_MS = 250,
    RETRY_AFTER_SECONDS_MAX = 60,
};

static int send_request(struct registry *registry, const char *path, struct http_request request,
                        struct http_response *response, struct err *e)
{
    scoped_free char *url = xasprintf("%s%s", registry->url, path);
    request.url = url;
    request.token = registry->token;
    request.host_tokens = registry->host_tokens;
    request.host_token_count = registry->host_token_count;
    if (registry->wants_password) {
        request.username = registry->credentials->username;
        request.password = registry->credentials->password;
    }
    return http_fetch(&registry->http, &request, response, e);
}

/* A certificate that is not trusted is never a reason to do without TLS. */
static int send_first_request(struct registry *registry, const char *path, struct http_request request,
                              struct http_response *response, struct err *e)
{
    int result = send_request(registry, path, request, response, e);
    if (result < 0 && registry->may_lack_tls && response->from_origin &&
        (response->transport == CURLE_SSL_CONNECT_ERROR || response->transport == CURLE_COULDNT_CONNECT)) {
        char *secure = registry->url;
        registry->url = xasprintf("http://%s", text_after(secure, "https://"));
        result = send_request(registry, path, request, response, e);
        /* 400 is how a TLS server answers plain HTTP, so its handshake had failed by chance. */
        if (response->status == 400)
            result = err_set(e, EAGAIN, "the TLS handshake with %s failed", text_after(secure, "https://"));
        free(result < 0 ? registry->url : secure);
        if (result < 0)
            registry->url = secure;
    }
    registry->may_lack_tls &= result < 0;
    return result;
}

static int attempt(struct registry *registry, const char *path, struct http_request request, struct err *e)
{
    struct http_response response;
    if (send_first_request(registry, path, request, &response, e) < 0)
        return -1;
    /* Also how a token that has expired is renewed. A host that refuses twice in a row means it. */
    scoped_free char *answered = NULL;
    scoped_free char *previous = NULL;
    for (int count = 0; response.status == 401 && count < SIGN_INS_MAX; count++) {
        free(previous);
        previous = answered;
        answered = http_last_url(&registry->http);
        if (previous && url_same_origin(previous, answered))
            break;
        if (registry_sign_in(registry, &response, e) < 0 ||
            send_request(registry, path, request, &response, e) < 0)
            return -1;
    }
    return response.status == 200 || response.status == 206 ? 0 : registry_refusal(registry, &response, e);
}

static void pause_before_retry(struct registry *registry, int failures)
{
    curl_off_t asked = 0;
    curl_easy_getinfo(registry->http.curl, CURLINFO_RETRY_AFTER, &asked);
    int64_t ms = MAX(MIN(MAX(asked, 0), RETRY_AFTER_SECONDS_MAX) * 1000, FIRST_PAUSE_MS << (failures - 1));
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * (long)NS_PER_MS}, NULL);
}

int registry_get(struct registry *registry, const char *kind, const char *name, struct http_request request,
                 const uint64_t *held, struct err *e)
{
    scoped_free char *path = xasprintf("/v2/%s/%s/%s", registry->repository, kind, name);
    int attempts = registry->is_mirror ? MIRROR_ATTEMPTS : ATTEMPTS;
    for (int failures = 0, tries = 1;; tries++) {
        request.offset = held ? *held : 0;
        if (attempt(registry, path, request, e) == 0)
            return 0;
        if (e->code != EAGAIN)
            return -1;
        failures = held && *held > request.offset ? 1 : failures + 1;
        if (failures == attempts || tries == RESUMES_MAX)
            return err_set(e, EIO, "%s (tried %d times)", e->text, tries);
        report_progress(name, "Retrying", 0, 0);
        pause_before_retry(registry, failures);
    }
}
