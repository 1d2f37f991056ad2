/* One place to pull a repository from: signing in, and trying again. */
#pragma once

#include "daemon/image/channel.h"
#include "daemon/image/helper/http.h"

enum { HOST_TOKENS_MAX = 16 };

struct registry {
    struct http http;
    char *url; /* what comes before "/v2/" */
    const char *repository;
    const Hedge__V1__Credentials *credentials; /* or NULL */
    bool is_mirror;
    bool may_lack_tls; /* a loopback registry that has not answered yet */
    bool wants_password;
    char *token;
    struct host_token host_tokens[HOST_TOKENS_MAX];
    size_t host_token_count;
};

/* Gets /v2/REPOSITORY/`kind`/`name`. After a break it resumes from `*held`, if that is given. */
int registry_get(struct registry *registry, const char *kind, const char *name, struct http_request request,
                 const uint64_t *held, struct err *e);

/* auth.c */

/* Answers the challenge in the last response, so that the request can be made again.
 * A host that we were redirected to is answered anonymously. */
int registry_sign_in(struct registry *registry, const struct http_response *response, struct err *e);

/* Names the cause of an unsuccessful answer. EAGAIN is one that may pass. */
int registry_refusal(const struct registry *registry, const struct http_response *response, struct err *e);

/* Whether it can stand in a header. */
bool token_is_valid(const char *token);

/* The value of a parameter of a WWW-Authenticate challenge, or NULL. The caller frees it. */
char *challenge_parameter(const char *challenge, const char *name);
