/* Image references and digests, read as Docker reads them. */
#pragma once

#include "lib/base.h"

#define DOCKER_HUB "docker.io"

enum {
    DIGEST_HEX_LENGTH = 64,
    DIGEST_SIZE = sizeof "sha256:" + DIGEST_HEX_LENGTH,
    REFERENCE_NAME_MAX = 255, /* host and repository together */
    REFERENCE_TAG_MAX = 128,
    IMAGE_NAMES_MAX = 1024, /* that one call gives to an image */
};

struct reference {
    char host[REFERENCE_NAME_MAX + 1];       /* in lower case, with its port: "docker.io" */
    char repository[REFERENCE_NAME_MAX + 1]; /* "library/busybox" */
    char tag[REFERENCE_TAG_MAX + 1];         /* "latest" by default; "" if there is only a digest */
    char digest[DIGEST_SIZE];                /* or "" */
};

/* Returned by value, for use as printf("%s", reference_full(&r).text). */
struct reference_text {
    char text[REFERENCE_NAME_MAX + REFERENCE_TAG_MAX + DIGEST_SIZE + 2];
};

/* Fails with EINVAL. */
int reference_parse(const char *text, struct reference *reference, struct err *e);

/* "docker.io/library/busybox:latest". A digest takes the place of the tag, which it overrides. */
struct reference_text reference_full(const struct reference *reference);

/* "busybox:latest" */
struct reference_text reference_short(const struct reference *reference);

/* "busybox": the short form without tag or digest. */
struct reference_text reference_short_repository(const struct reference *reference);

/* Whether `text` is a name as reference_full writes it. */
bool reference_is_full(const char *text);

/* Whether a login's server, such as "https://index.docker.io/v1/", is the registry `host`. */
bool server_is_host(const char *server, const char *host);

/* "sha256:" and 64 hexadecimal digits in lower case. */
bool digest_is_valid(const char *text);

/* The digits of a valid digest. */
static inline const char *digest_hex(const char *digest)
{
    return digest + sizeof "sha256:" - 1;
}
