/* Stages one image from a registry. It reads manifests, but never looks inside a layer. */
#include <inttypes.h>

#include "daemon/image/helper/blob.h"
#include "daemon/image/helper/helper.h"
#include "daemon/image/helper/manifest.h"
#include "daemon/image/helper/sources.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

#define MANIFEST_TYPES \
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " \
    "application/vnd.docker.distribution.manifest.list.v2+json, " \
    "application/vnd.docker.distribution.manifest.v2+json"

struct download {
    const struct descriptor *blob;
    struct blob_writer writer;
};

static int wrong_size(uint64_t stated, struct err *e)
{
    return err_set(e, EBADMSG, "wrong size: the content does not have the %" PRIu64 " bytes that are stated",
                   stated);
}

static int take_piece(void *context, uint64_t position, const void *data, size_t size, struct err *e)
{
    struct download *download = context;
    struct blob_writer *writer = &download->writer;
    /* A server that cannot resume starts again. */
    if (position == 0 && writer->size && blob_begin(writer, e) < 0)
        return -1;
    if (position != writer->size)
        return err_set(e, EPROTO, "the server resumed at the wrong place");
    if (size > download->blob->size - writer->size)
        return wrong_size(download->blob->size, e);
    report_progress(download->blob->digest, "Downloading", position + size, download->blob->size);
    return blob_append(writer, data, size, e);
}

static int download_blob(struct registry *registry, struct download *download, struct err *e)
{
    const struct descriptor *blob = download->blob;
    struct http_request request = {.take = take_piece, .context = download};
    if (blob_begin(&download->writer, e) < 0)
        return -1;
    /* A connection that breaks after the last byte has done its work. */
    if (registry_get(registry, "blobs", blob->digest, request, &download->writer.size, e) < 0 &&
        (download->writer.size < blob->size || e->code == EBADMSG))
        return -1;
    if (download->writer.size != blob->size)
        return wrong_size(blob->size, e);
    struct digest digest;
    return blob_finish(&download->writer, blob->digest, &digest, e);
}

static int fetch_blob(struct registry *registry, const struct descriptor *blob, struct err *e)
{
    if (blob_size(blob->digest) >= 0) {
        report_progress(blob->digest, "Already here", blob->size, blob->size);
        return descriptor_check_staged(blob, e);
    }
    struct download download = {.blob = blob, .writer = BLOB_WRITER_INIT};
    int result = download_blob(registry, &download, e);
    blob_writer_close(&download.writer);
    return result < 0 ? err_wrap(e, "blob %.12s", digest_hex(blob->digest)) : 0;
}

/* `name` is a tag or a digest, and `size` is 0 if unknown. */
static json_t *fetch_document(struct registry *registry, const char *name, uint64_t size,
                              struct digest *digest, struct err *e)
{
    scoped(http_body_free) struct http_body body = {.limit = DOCUMENT_MAX};
    struct http_request request = {.accept = MANIFEST_TYPES, .take = http_body_take, .context = &body};
    if (registry_get(registry, "manifests", name, request, NULL, e) < 0)
        return NULL;
    json_auto_t *document = document_parse(body.data ?: "", body.size, e);
    if (!document || blob_write(body.data, body.size, digest, e) < 0)
        return NULL;
    /* Schema 1 leaves its signatures out of its digest, and is refused later with a better message. */
    if (json_integer_value(json_field(document, "schemaVersion")) == 1 && !document_is_index(document))
        return pointer_take(document);
    const char *expected =
        digest_is_valid(name) ? name : http_header(&registry->http, "Docker-Content-Digest", 0);
    if ((expected && digest_is_valid(expected) && digest_expect(expected, digest->text, e) < 0) ||
        (size && size != body.size && wrong_size(size, e) < 0))
        return NULL;
    return pointer_take(document);
}

struct digests {
    struct digest source, manifest; /* the first document that was fetched, and the last */
};

static json_t *fetch_manifest(struct registry *registry, const char *name, uint64_t size, int depth,
                              struct digests *digests, struct err *e)
{
    json_auto_t *document = fetch_document(registry, name, size, &digests->manifest, e);
    if (!document)
        err_prepend(e, "manifest %s", name);
    else if (depth == 0)
        digests->source = digests->manifest;
    if (!document_is_index(document))
        return pointer_take(document);
    if (depth == INDEX_DEPTH_MAX) {
        err_record(e, EINVAL, "indexes are nested deeper than the limit of %d", INDEX_DEPTH_MAX);
        return NULL;
    }
    const json_t *entry = index_choose(document, e);
    struct descriptor chosen;
    if (!entry || descriptor_parse(entry, &chosen, e) < 0)
        return NULL;
    return fetch_manifest(registry, chosen.digest, chosen.size, depth + 1, digests, e);
}

static int check_total_size(const json_t *manifest, uint64_t room, struct err *e)
{
    struct descriptor blob;
    uint64_t total = 0;
    for (size_t i = 1; manifest_blob(manifest, i, &blob); i++)
        if ((total += blob.size) > room)
            return err_set(e, EFBIG, "the image is larger than the limit of %s (images.max_size)",
                           size_format(room).text);
    return 0;
}

/* The configuration comes first, so that an image for another machine costs no layer. */
static int fetch_blobs(struct registry *registry, const json_t *manifest, size_t layer_count, struct err *e)
{
    struct descriptor blob;
    manifest_blob(manifest, 0, &blob);
    json_auto_t *config = fetch_blob(registry, &blob, e) < 0 ? NULL : document_load(blob.digest, e);
    if (!config || config_check(config, layer_count, e) < 0)
        return -1;
    for (size_t i = 1; manifest_blob(manifest, i, &blob); i++)
        if (fetch_blob(registry, &blob, e) < 0)
            return -1;
    return 0;
}

static Hedge__Image__Contents *pull_from(struct registry *registry, const char *name, uint64_t max_size,
                                         struct digests *digests, struct err *e)
{
    report_progress(name, "Resolving", 0, 0);
    json_auto_t *manifest = fetch_manifest(registry, name, 0, 0, digests, e);
    scoped_message Hedge__Image__Contents *contents =
        manifest ? manifest_contents(manifest, digests->manifest.text, e) : NULL;
    int stored = contents ? report_wanted(contents, e) : -1;
    if (stored > 0)
        report_progress(name, "Up to date", 0, 0);
    else if (stored < 0 || check_total_size(manifest, max_size, e) < 0 ||
             fetch_blobs(registry, manifest, contents->n_layers, e) < 0)
        return NULL;
    return pointer_take(contents);
}

int pull_run(const Hedge__Image__Request *request, Hedge__Image__Outcome *outcome, struct err *e)
{
    /* libcurl ignores this one in upper case, which Docker's users expect to work. */
    const char *proxy = getenv("HTTP_PROXY");
    if (proxy)
        setenv("http_proxy", proxy, 0);
    struct reference reference;
    scoped(sources_free) struct sources sources = {0};
    if (reference_parse(request->pull->reference, &reference, e) < 0 ||
        sources_find(&sources, request->pull, &reference, e) < 0 || confine(request, true, e) < 0)
        return -1;
    const char *name = *reference.digest ? reference.digest : reference.tag;
    outcome->images = xcalloc(1, sizeof *outcome->images);
    outcome->n_images = 1;
    for (struct registry *source = sources.list;; source++) {
        struct digests digests = {0};
        if ((outcome->images[0] = pull_from(source, name, request->max_size, &digests, e))) {
            outcome->source_digest = xstrdup(digests.source.text);
            return 0;
        }
        if (!source->is_mirror || e->code == ENOSPC)
            return -1;
        scoped_free char *host = url_host(source->url);
        log_warning("pull %s: passing over the mirror %s: %s", request->pull->reference, host,
                    text_make_printable(e->text));
    }
}
