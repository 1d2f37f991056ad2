#include "daemon/image/helper/sources.h"

#include <dirent.h>
#include <fnmatch.h>

#include "lib/file.h"
#include "lib/text.h"

#define DOCKER_HUB_API "registry-1.docker.io"

static const Hedge__Image__Registry *settings_for(const Hedge__Image__Pull *pull, const char *host)
{
    static const Hedge__Image__Registry defaults = HEDGE__IMAGE__REGISTRY__INIT;
    for (size_t i = 0; i < pull->n_registries; i++)
        if (strcasecmp(pull->registries[i]->host, host) == 0)
            return pull->registries[i];
    return &defaults;
}

static int trust_file(struct http *http, const char *path, struct err *e)
{
    scoped_free char *pem = file_read(AT_FDCWD, path, MIB, NULL, e);
    if (!pem)
        return err_set(e, EINVAL, "read a CA file: %s", e->text);
    scoped_free char *before = (char *)http->extra_roots;
    http->extra_roots = xasprintf("%s%s\n", before ?: "", pem);
    return 0;
}

static int trust_directory(struct http *http, const char *parent, const char *host, struct err *e)
{
    scoped_free char *directory = xasprintf("%s/%s", parent, host);
    struct dirent **entries = NULL;
    int count = scandir(directory, &entries, NULL, alphasort), result = 0;
    for (int i = 0; i < count; i++) {
        scoped_free struct dirent *entry = entries[i];
        scoped_free char *path = xasprintf("%s/%s", directory, entry->d_name);
        if (result == 0 && fnmatch("*.crt", entry->d_name, 0) == 0)
            result = trust_file(http, path, e);
    }
    free(entries);
    return result;
}

static int trust_host(struct http *http, const Hedge__Image__Pull *pull, const char *host, struct err *e)
{
    const char *ca_file = settings_for(pull, host)->ca_file;
    if ((*ca_file && trust_file(http, ca_file, e) < 0) ||
        trust_directory(http, "/etc/hedge/certs.d", host, e) < 0 ||
        trust_directory(http, "/etc/containerd/certs.d", host, e) < 0)
        return -1;
    return trust_directory(http, "/etc/docker/certs.d", host, e);
}

static char *mirror_url(const char *configured)
{
    char *url = xasprintf("%s%s", strstr(configured, "://") ? "" : "https://", configured);
    size_t length = strlen(url);
    while (url[length - 1] == '/')
        url[--length] = '\0';
    if (length > strlen("/v2") && text_equal(url + length - strlen("/v2"), "/v2"))
        url[length - strlen("/v2")] = '\0';
    return url;
}

static int prepare_mirror(struct registry *mirror, const Hedge__Image__Pull *pull, const char *configured,
                          struct err *e)
{
    mirror->is_mirror = true;
    mirror->url = mirror_url(configured);
    scoped_free char *host = url_host(mirror->url);
    return host ? trust_host(&mirror->http, pull, host, e)
                : err_set(e, EINVAL, "a mirror's URL is not valid");
}

static int prepare_origin(struct registry *origin, const Hedge__Image__Pull *pull, const char *host,
                          struct err *e)
{
    bool plain = settings_for(pull, host)->plain_http;
    origin->credentials = pull->credentials;
    const char *token = pull->credentials ? pull->credentials->registry_token : "";
    if (*token && !token_is_valid(token))
        return err_set(e, EINVAL, "the registry token has a space or a control character");
    origin->token = *token ? xstrdup(token) : NULL;
    origin->url =
        xasprintf("%s://%s", plain ? "http" : "https", text_equal(host, DOCKER_HUB) ? DOCKER_HUB_API : host);
    origin->may_lack_tls = !plain && url_is_loopback(origin->url);
    scoped_free char *parsed = url_host(origin->url);
    return parsed ? 0 : err_set(e, EINVAL, "%s is not a valid host and port", host);
}

int sources_find(struct sources *sources, const Hedge__Image__Pull *pull, const struct reference *reference,
                 struct err *e)
{
    const Hedge__Image__Registry *settings = settings_for(pull, reference->host);
    sources->count = settings->n_mirrors + 1;
    sources->list = xcalloc(sources->count, sizeof *sources->list);
    for (size_t i = 0; i < sources->count; i++) {
        struct registry *source = &sources->list[i];
        source->repository = reference->repository;
        if (!(source->http.curl = curl_easy_init()))
            return err_set(e, ENOMEM, "libcurl does not start");
        int result = i < settings->n_mirrors ? prepare_mirror(source, pull, settings->mirrors[i], e)
                                             : prepare_origin(source, pull, reference->host, e);
        if (result < 0 || trust_host(&source->http, pull, reference->host, e) < 0)
            return -1;
    }
    return 0;
}

void sources_free(struct sources *sources)
{
    for (size_t i = 0; i < sources->count; i++) {
        curl_easy_cleanup(sources->list[i].http.curl);
        free((char *)sources->list[i].http.extra_roots);
        free(sources->list[i].url);
        free(sources->list[i].token);
        for (size_t j = 0; j < sources->list[i].host_token_count; j++) {
            free(sources->list[i].host_tokens[j].url);
            free(sources->list[i].host_tokens[j].token);
        }
    }
    free(sources->list);
}
