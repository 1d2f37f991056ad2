#include "daemon/image/intake.h"

#include <stdio.h>

#include "daemon/image/staging.h"
#include "lib/message.h"
#include "lib/text.h"

enum { DEVICE_BLOCK_SIZE = 4096 };

static Hedge__Image__Outcome *pull(struct staging *staging, struct err *e)
{
    const struct settings *settings = staging->intake->options->settings;
    scoped_free Hedge__Image__Registry *registries =
        xcalloc(settings->registry_count + 1, sizeof *registries);
    scoped_free Hedge__Image__Registry **list = xcalloc(settings->registry_count + 1, sizeof *list);
    for (size_t i = 0; i < settings->registry_count; i++) {
        const struct registry_settings *registry = &settings->registries[i];
        list[i] = &registries[i];
        hedge__image__registry__init(list[i]);
        list[i]->host = registry->host;
        list[i]->ca_file = registry->ca_file;
        list[i]->plain_http = registry->plain_http;
        list[i]->mirrors = registry->mirrors;
        while (registry->mirrors[list[i]->n_mirrors])
            list[i]->n_mirrors++;
    }
    Hedge__Image__Pull what = HEDGE__IMAGE__PULL__INIT;
    what.reference = (char *)staging->intake->name;
    what.credentials = staging->intake->credentials;
    what.registries = list;
    what.n_registries = settings->registry_count;
    Hedge__Image__Request request = HEDGE__IMAGE__REQUEST__INIT;
    request.pull = &what;
    return staging_run_helper(staging, &request, e);
}

static Hedge__Image__Outcome *import(struct staging *staging, struct err *e)
{
    Hedge__Image__Request request = HEDGE__IMAGE__REQUEST__INIT;
    return staging_run_helper(staging, &request, e);
}

static int impose_names(Hedge__Image__Outcome *outcome, const Hedge__V1__Naming *naming, struct err *e)
{
    if (outcome->n_images > 1)
        return err_set(e, EINVAL, "the archive holds %zu images, so one tag cannot name them",
                       outcome->n_images);
    Hedge__Image__Contents *contents = outcome->images[0];
    while (contents->n_names)
        free(contents->names[--contents->n_names]);
    contents->names = xreallocarray(contents->names, naming->n_names + 1, sizeof *contents->names);
    for (; contents->n_names < naming->n_names; contents->n_names++)
        contents->names[contents->n_names] = xstrdup(naming->names[contents->n_names]);
    return 0;
}

static int claim_products(struct staging *staging, const char *id, Hedge__Image__Unpacked *unpacked,
                          struct err *e)
{
    text_make_printable(unpacked->kernel_version);
    text_make_printable(unpacked->kernel_problem);
    for (enum product product = 0; product < PRODUCT_COUNT; product++) {
        if (!product_exists(unpacked, product))
            continue;
        int64_t size = staging_claim(staging, product_name(id, product).text, e);
        if (size < 0)
            return -1;
        if (size == 0 || ((product == PRODUCT_DISK || product == PRODUCT_ADDONS) && size % DEVICE_BLOCK_SIZE))
            return err_set(e, EPROTO, "the image helper left %s unfinished", product_name(id, product).text);
        if (product == PRODUCT_DISK)
            unpacked->disk_bytes = size;
    }
    return 0;
}

static int unpack_unless_stored(struct staging *staging, struct arrival *arrival, struct err *e)
{
    const Hedge__Image__Contents *contents = arrival->contents;
    int stored = store_lend(staging->intake->store, contents, staging->fd, e);
    if (stored != 0)
        return stored;
    const char *digest = NULL;
    for (size_t i = 0; (digest = contents_blob(contents, i)); i++)
        if (staging_claim(staging, digest_hex(digest), e) < 0)
            return -1;
    Hedge__Image__Request request = HEDGE__IMAGE__REQUEST__INIT;
    request.unpack = (Hedge__Image__Contents *)contents;
    scoped_message Hedge__Image__Outcome *outcome = staging_run_helper(staging, &request, e);
    if (!outcome)
        return -1;
    arrival->unpacked = pointer_take(outcome->unpacked);
    return claim_products(staging, contents->id, arrival->unpacked, e);
}

static int unpack_and_add(struct staging *staging, const Hedge__V1__Naming *naming, struct err *e)
{
    const struct intake *intake = staging->intake;
    if (naming && impose_names(intake->outcome, naming, e) < 0)
        return -1;
    size_t count = intake->outcome->n_images;
    scoped_free struct arrival *arrivals = xcalloc(count, sizeof *arrivals);
    int result = 0;
    for (size_t i = 0; result >= 0 && i < count; i++) {
        arrivals[i] = (struct arrival){.contents = intake->outcome->images[i], .naming = naming};
        result = unpack_unless_stored(staging, &arrivals[i], e);
    }
    if (result >= 0)
        result = store_add(intake->store, arrivals, count, staging->fd, intake->builtin, e);
    for (size_t i = 0; i < count; i++)
        message_free(arrivals[i].unpacked);
    return result;
}

static int add_under_name(struct staging *staging, bool pulled, struct err *e)
{
    const struct intake *intake = staging->intake;
    struct reference source;
    if (reference_parse(intake->name, &source, e) < 0)
        return -1;
    snprintf(source.digest, sizeof source.digest, "%s", intake->outcome->source_digest);
    struct reference_text repo_digest = reference_full(&source);
    Hedge__V1__Naming naming = HEDGE__V1__NAMING__INIT;
    naming.names = (char *[]){(char *)intake->name};
    naming.n_names = 1;
    naming.repo_digests = (char *[]){repo_digest.text};
    naming.n_repo_digests = pulled;
    return unpack_and_add(staging, &naming, e);
}

int intake_run(struct intake *intake, struct err *e)
{
    bool pulls = intake->archive_fd < 0;
    scoped(staging_remove) struct staging staging = {.fd = -1};
    if (staging_make(&staging, intake, e) == 0)
        intake->outcome = pulls ? pull(&staging, e) : import(&staging, e);
    fd_close(&intake->archive_fd);
    if (!intake->outcome)
        return -1;
    return intake->name ? add_under_name(&staging, pulls, e) : unpack_and_add(&staging, intake->naming, e);
}
