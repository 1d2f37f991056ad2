#include "daemon/image/helper/http.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>

#include "lib/text.h"

enum { REDIRECTS_MAX = 10, STALL_SECONDS = 30, RECEIVE_SIZE = 256 * 1024, COMPLAINT_BYTES_MAX = 1 << 20 };

struct exchange {
    struct http *http;
    const struct http_request *request;
    struct http_response *response;
    uint64_t received, start;
    struct err failure;
};

static char *url_part(const char *url, CURLUPart part, unsigned flags)
{
    CURLU *parsed = curl_url();
    char *text = NULL;
    if (parsed && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK)
        curl_url_get(parsed, part, &text, flags);
    curl_url_cleanup(parsed);
    char *copy = text ? xstrdup(text) : NULL;
    curl_free(text);
    return copy;
}

char *url_host(const char *url)
{
    scoped_free char *host = url_part(url, CURLUPART_HOST, 0);
    scoped_free char *port = url_part(url, CURLUPART_PORT, 0);
    return host && port ? xasprintf("%s:%s", host, port) : pointer_take(host);
}

bool url_is_loopback(const char *url)
{
    scoped_free char *host = url_part(url, CURLUPART_HOST, 0);
    struct in_addr address;
    return host &&
           (strcasecmp(host, "localhost") == 0 || text_equal(host, "[::1]") ||
            (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET));
}

static bool url_is_secure(const char *url)
{
    return strncasecmp(url, "https://", strlen("https://")) == 0;
}

bool url_same_origin(const char *a, const char *b)
{
    static const CURLUPart parts[] = {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        scoped_free char *of_a = url_part(a, parts[i], CURLU_DEFAULT_PORT);
        scoped_free char *of_b = url_part(b, parts[i], CURLU_DEFAULT_PORT);
        if (!of_a || !of_b || strcasecmp(of_a, of_b) != 0)
            return false;
    }
    return true;
}

int url_check_step(const char *from, const char *to, struct err *e)
{
    scoped_free char *host = url_host(to);
    if (!host)
        return err_set(e, EPROTO, "the registry refers to an address that is not valid");
    if (url_is_secure(to) || !url_is_secure(from) || (url_is_loopback(from) && url_is_loopback(to)))
        return 0;
    return err_set(e, EPROTO, "the registry refers to %s without TLS", host);
}

const char *http_header(struct http *http, const char *name, size_t index)
{
    struct curl_header *header = NULL;
    return curl_easy_header(http->curl, name, index, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                             : NULL;
}

char *http_last_url(struct http *http)
{
    const char *url = NULL;
    curl_easy_getinfo(http->curl, CURLINFO_EFFECTIVE_URL, &url);
    return xstrdup(url ?: "");
}

static size_t on_data(char *data, size_t one, size_t size, void *context)
{
    (void)one;
    struct exchange *exchange = context;
    struct http_response *response = exchange->response;
    curl_easy_getinfo(exchange->http->curl, CURLINFO_RESPONSE_CODE, &response->status);
    if (exchange->received == 0 && response->status == 206) {
        const char *range = text_after(http_header(exchange->http, "Content-Range", 0) ?: "", "bytes ");
        exchange->start = range ? strtoull(range, NULL, 10) : exchange->request->offset;
    }
    uint64_t position = exchange->start + exchange->received;
    exchange->received += size;
    if (response->status == 200 || response->status == 206) {
        const struct http_request *request = exchange->request;
        return request->take(request->context, position, data, size, &exchange->failure) < 0 ? 0 : size;
    }
    if (position < sizeof response->complaint - 1)
        memcpy(response->complaint + position, data, MIN(size, sizeof response->complaint - 1 - position));
    return exchange->received <= COMPLAINT_BYTES_MAX ? size : 0;
}

static void set_connection_options(struct http *http, const char *url)
{
    CURL *curl = http->curl;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "hedge/" HEDGE_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_SIZE);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    /* The directory is searched by hash, while the bundle would be parsed whole for each connection. */
    curl_easy_setopt(curl, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(curl, CURLOPT_CAPATH, "/etc/ssl/certs");
    if (http->extra_roots) {
        struct curl_blob roots = {(void *)http->extra_roots, strlen(http->extra_roots), CURL_BLOB_COPY};
        curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &roots);
    }
    if (url_is_loopback(url))
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
}

static void set_secrets(CURL *curl, const struct http_request *request)
{
    if (request->token) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request->token);
    } else if (request->username) {
        curl_easy_setopt(curl, CURLOPT_USERNAME, request->username);
        curl_easy_setopt(curl, CURLOPT_PASSWORD, request->password);
    }
    if (request->form)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->form);
}

static void set_host_token(CURL *curl, const struct http_request *request, const char *url)
{
    for (size_t i = 0; i < request->host_token_count; i++)
        if (url_same_origin(request->host_tokens[i].url, url))
            set_secrets(curl, &(struct http_request){.token = request->host_tokens[i].token});
}

static int transport_failure(const char *url, CURLcode code, const char *detail, struct err *e)
{
    scoped_free char *host = url_host(url);
    const char *text = *detail ? detail : curl_easy_strerror(code);
    switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
        return err_set(e, EKEYREJECTED,
                       "the certificate of %s is not trusted (%s); give its CA as ca_file in hedge.yaml, "
                       "or put it in /etc/hedge/certs.d/%s/ca.crt",
                       host, text, host);
    case CURLE_SSL_CACERT_BADFILE:
        return err_set(e, EINVAL, "a CA file for %s holds no valid PEM certificate", host);
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_WRITE_ERROR:
        return err_set(e, EPROTO, "%s: %s", host, text);
    case CURLE_SSL_CONNECT_ERROR:
        if (strstr(text, "wrong version number"))
            return err_set(e, EPROTO, "%s does not speak TLS; set plain_http for it in hedge.yaml", host);
        /* fall through */
    default:
        return err_set(e, EAGAIN, "%s: %s", host, text);
    }
}

static int exchange_once(struct http *http, const char *url, const struct http_request *request,
                         struct http_response *response, struct err *e)
{
    *response = (struct http_response){.from_origin = url_same_origin(request->url, url)};
    struct exchange exchange = {.http = http, .request = request, .response = response};
    char detail[CURL_ERROR_SIZE] = "", range[32];
    snprintf(range, sizeof range, "%" PRIu64 "-", request->offset);
    scoped_free char *accept = xasprintf("Accept: %s", request->accept ?: "*/*");
    struct curl_slist headers = {.data = accept};
    CURL *curl = http->curl;
    curl_easy_reset(curl);
    set_connection_options(http, url);
    if (response->from_origin)
        set_secrets(curl, request);
    else
        set_host_token(curl, request, url);
    curl_easy_setopt(curl, CURLOPT_RANGE, request->offset ? range : NULL);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, &headers);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
    response->transport = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, NULL);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response->status);
    if (exchange.failure.code) {
        *e = exchange.failure;
        return -1;
    }
    return response->transport == CURLE_OK ? 0 : transport_failure(url, response->transport, detail, e);
}

int http_fetch(struct http *http, const struct http_request *request, struct http_response *response,
               struct err *e)
{
    scoped_free char *url = xstrdup(request->url);
    for (int redirects = 0; redirects <= REDIRECTS_MAX; redirects++) {
        if (exchange_once(http, url, request, response, e) < 0)
            return -1;
        const char *next = NULL;
        curl_easy_getinfo(http->curl, CURLINFO_REDIRECT_URL, &next);
        if (!next)
            return 0;
        if (url_check_step(url, next, e) < 0)
            return -1;
        free(url);
        url = xstrdup(next);
    }
    return err_set(e, ELOOP, "more than the limit of %d redirects", REDIRECTS_MAX);
}

int http_body_take(void *context, uint64_t position, const void *data, size_t size, struct err *e)
{
    struct http_body *body = context;
    if (position > body->size)
        return err_set(e, EPROTO, "the answer lacks its beginning");
    if (position + size > body->limit)
        return err_set(e, EMSGSIZE, "the answer is larger than the limit of %zu bytes", body->limit);
    body->size = position + size;
    body->data = xreallocarray(body->data, 1, body->size + 1);
    memcpy(body->data + position, data, size);
    return 0;
}

void http_body_free(struct http_body *body)
{
    free(pointer_take(body->data));
    body->size = 0;
}
