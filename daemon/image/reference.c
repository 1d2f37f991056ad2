#include "daemon/image/reference.h"

#include <ctype.h>
#include <stdio.h>

#include "lib/text.h"

#define DIGITS "0123456789"
#define HEX DIGITS "abcdef"
#define LOWER DIGITS "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool is_made_of(const char *text, const char *alphabet)
{
    return *text && text[strspn(text, alphabet)] == '\0';
}

static bool is_bare_digest(const char *text)
{
    return strlen(text) == DIGEST_HEX_LENGTH && is_made_of(text, HEX);
}

bool digest_is_valid(const char *text)
{
    const char *hex = text_after(text, "sha256:");
    return hex && is_bare_digest(hex);
}

/* Returns what follows the name or bracketed IPv6 address that `host` starts with, or NULL. */
static const char *skip_host_name(const char *host)
{
    if (*host == '[') {
        size_t length = strspn(host + 1, HEX ":");
        return length && host[1 + length] == ']' ? host + length + 2 : NULL;
    }
    for (;; host++) {
        size_t length = strspn(host, LOWER "-");
        if (!length || host[0] == '-' || host[length - 1] == '-')
            return NULL;
        host += length;
        if (*host != '.')
            return host;
    }
}

static bool host_is_valid(const char *host)
{
    const char *port = skip_host_name(host);
    return port && (!*port || (*port == ':' && is_made_of(port + 1, DIGITS)));
}

/* Runs of letters and digits, joined by "/", ".", "_", "__" or any number of "-". */
static bool repository_is_valid(const char *rest)
{
    for (;;) {
        size_t length = strspn(rest, LOWER);
        if (!length)
            return false;
        rest += length;
        if (!*rest)
            return true;
        if (*rest == '-')
            rest += strspn(rest, "-");
        else if (strchr("/._", *rest))
            rest += text_after(rest, "__") ? 2 : 1;
    }
}

static int take_digest(char *name, struct reference *reference, struct err *e)
{
    char *at = strchr(name, '@');
    if (!at)
        return 0;
    *at++ = '\0';
    if (!digest_is_valid(at))
        return err_set(e, EINVAL, "a digest is sha256: and 64 hexadecimal digits in lower case");
    snprintf(reference->digest, sizeof reference->digest, "%s", at);
    return 0;
}

static int take_tag(char *name, struct reference *reference, struct err *e)
{
    char *tag = strrchr(name, ':');
    if (!tag || strchr(tag, '/')) {
        snprintf(reference->tag, sizeof reference->tag, "%s", *reference->digest ? "" : "latest");
        return 0;
    }
    *tag++ = '\0';
    if (!is_made_of(tag, LOWER UPPER "_.-") || strchr(".-", *tag) || strlen(tag) > REFERENCE_TAG_MAX)
        return err_set(e, EINVAL, "a tag is up to %d letters, digits, _, . and -, not starting with . or -",
                       REFERENCE_TAG_MAX);
    snprintf(reference->tag, sizeof reference->tag, "%s", tag);
    return 0;
}

static int take_name(char *name, struct reference *reference, struct err *e)
{
    const char *host = DOCKER_HUB, *repository = name;
    char *slash = strchr(name, '/');
    /* Docker also takes "Name/" for a host, which in lower case would be an owner on Docker Hub. */
    if (slash &&
        (name + strcspn(name, ".:") < slash || strncasecmp(name, "localhost/", strlen("localhost/")) == 0)) {
        *slash = '\0';
        for (char *letter = name; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        host = text_equal(name, "index." DOCKER_HUB) ? DOCKER_HUB : name;
        repository = slash + 1;
    }
    if (!host_is_valid(host))
        return err_set(e, EINVAL, "the registry is not HOST or HOST:PORT");
    if (strpbrk(repository, UPPER))
        return err_set(e, EINVAL, "the repository name must be in lower case");
    if (!repository_is_valid(repository))
        return err_set(e, EINVAL, "expected [REGISTRY/]REPOSITORY[:TAG][@DIGEST]");
    const char *prefix = text_equal(host, DOCKER_HUB) && !strchr(repository, '/') ? "library/" : "";
    if (strlen(host) + 1 + strlen(prefix) + strlen(repository) > REFERENCE_NAME_MAX)
        return err_set(e, EINVAL, "the name is longer than %d characters", REFERENCE_NAME_MAX);
    snprintf(reference->host, sizeof reference->host, "%s", host);
    snprintf(reference->repository, sizeof reference->repository, "%s%s", prefix, repository);
    return 0;
}

int reference_parse(const char *text, struct reference *reference, struct err *e)
{
    *reference = (struct reference){0};
    scoped_free char *name = xstrdup(text);
    if (is_bare_digest(text) || digest_is_valid(text))
        err_record(e, EINVAL, "that is an image id, not a name");
    else if (take_digest(name, reference, e) == 0 && take_tag(name, reference, e) == 0 &&
             take_name(name, reference, e) == 0)
        return 0;
    scoped_free char *shown = text_make_printable(xstrdup(text));
    return err_wrap(e, "invalid image reference \"%s\"", shown);
}

static struct reference_text with_version(const char *name, const struct reference *reference)
{
    struct reference_text out;
    if (*reference->digest)
        snprintf(out.text, sizeof out.text, "%s@%s", name, reference->digest);
    else
        snprintf(out.text, sizeof out.text, "%s:%s", name, reference->tag);
    return out;
}

static struct reference_text full_repository(const struct reference *reference)
{
    struct reference_text out;
    snprintf(out.text, sizeof out.text, "%s/%s", reference->host, reference->repository);
    return out;
}

struct reference_text reference_short_repository(const struct reference *reference)
{
    /* Without its host, "docker.io/a.b/c" would name another registry. */
    const char *repository = reference->repository, *slash = strchr(repository, '/');
    if (!text_equal(reference->host, DOCKER_HUB) || repository + strcspn(repository, ".") < slash ||
        text_after(repository, "localhost/"))
        return full_repository(reference);
    /* "sha256:DIGITS" would be an image's id. */
    const char *official = text_after(repository, "library/");
    bool is_clear = official && !strchr(official, '/') && !text_equal(official, "sha256");
    struct reference_text out;
    snprintf(out.text, sizeof out.text, "%s", is_clear ? official : repository);
    return out;
}

struct reference_text reference_full(const struct reference *reference)
{
    return with_version(full_repository(reference).text, reference);
}

struct reference_text reference_short(const struct reference *reference)
{
    return with_version(reference_short_repository(reference).text, reference);
}

bool reference_is_full(const char *text)
{
    struct reference reference;
    struct err ignored;
    return reference_parse(text, &reference, &ignored) == 0 &&
           text_equal(reference_full(&reference).text, text);
}

bool server_is_host(const char *server, const char *host)
{
    const char *scheme_end = strstr(server, "://"), *start = scheme_end ? scheme_end + strlen("://") : server;
    scoped_free char *named = xstrndup(start, strcspn(start, "/"));
    if (strcasecmp(named, "index." DOCKER_HUB) == 0 || strcasecmp(named, "registry-1." DOCKER_HUB) == 0)
        return text_equal(host, DOCKER_HUB);
    return strcasecmp(named, host) == 0;
}
