/* HTTP requests to one registry or mirror, and to wherever it sends us. */
#pragma once

#include <curl/curl.h>

#include "lib/base.h"

struct http {
    CURL *curl;
    const char *extra_roots; /* PEM, trusted beside the system's; or NULL */
};

/* A token that a host which we were redirected to has asked for. */
struct host_token {
    char *url, *token;
};

struct http_request {
    const char *url;
    const char *accept, *form; /* may be NULL; a form makes it a POST */
    /* Sent only to the scheme, host and port of `url`. May be NULL. */
    const char *username, *password, *token;
    const struct host_token *host_tokens; /* each sent only to the scheme, host and port of its own `url` */
    size_t host_token_count;
    uint64_t offset;
    /* Gets the body of a successful answer, with the position of each piece in the whole. */
    int (*take)(void *context, uint64_t position, const void *data, size_t size, struct err *e);
    void *context;
};

struct http_response {
    CURLcode transport; /* what went wrong, if no answer came or it broke off */
    long status;
    bool from_origin;     /* not from another host that we were redirected to */
    char complaint[1024]; /* the start of the body of an unsuccessful answer */
};

/* Follows redirects. Succeeds if any answer came whole. EAGAIN is a failure that may pass. */
int http_fetch(struct http *http, const struct http_request *request, struct http_response *response,
               struct err *e);

/* Of the last answer, or NULL. Valid until the next call. */
const char *http_header(struct http *http, const char *name, size_t index);

/* Where the last answer came from. The caller frees it. */
char *http_last_url(struct http *http);

/* A `take` that collects a body in memory. */
struct http_body {
    char *data;
    size_t size, limit;
};
int http_body_take(void *body, uint64_t position, const void *data, size_t size, struct err *e);
void http_body_free(struct http_body *body);

/* "host" or "host:port", and nothing else of the URL, which may hold secrets. NULL if it is not valid. */
char *url_host(const char *url);
bool url_is_loopback(const char *url);
bool url_same_origin(const char *a, const char *b);

/* Refuses to go from TLS to plain HTTP, except within this machine. */
int url_check_step(const char *from, const char *to, struct err *e);
