/* Finds the images in an OCI archive, or in one from `docker save`. */
#include "daemon/image/helper/blob.h"
#include "daemon/image/helper/bundle.h"
#include "daemon/image/helper/helper.h"
#include "lib/file.h"
#include "lib/message.h"
#include "lib/text.h"

#define OCI_TYPE "application/vnd.oci.image."

static int add_name(Hedge__Image__Contents *image, const char *name, struct err *e)
{
    struct reference reference;
    if (reference_parse(name, &reference, e) < 0)
        return err_wrap(e, "a name in the archive");
    image->names = xreallocarray(image->names, image->n_names + 1, sizeof *image->names);
    image->names[image->n_names++] = xstrdup(reference_full(&reference).text);
    return 0;
}

/* Returns the outcome's entry for the image, of which there is one however often the archive lists it. */
static Hedge__Image__Contents *add_image(Hedge__Image__Outcome *outcome, const json_t *manifest,
                                         const char *digest, struct err *e)
{
    scoped_message Hedge__Image__Contents *contents = manifest_contents(manifest, digest, e);
    if (!contents)
        return NULL;
    struct descriptor blob;
    for (size_t i = 0; manifest_blob(manifest, i, &blob); i++)
        if (descriptor_check_staged(&blob, e) < 0)
            return NULL;
    for (size_t i = 0; i < outcome->n_images; i++)
        if (text_equal(outcome->images[i]->id, contents->id))
            return outcome->images[i];
    if (outcome->n_images == ARCHIVE_IMAGES_MAX) {
        err_record(e, EFBIG, "the archive has more than the limit of %d images", ARCHIVE_IMAGES_MAX);
        return NULL;
    }
    outcome->images = xreallocarray(outcome->images, outcome->n_images + 1, sizeof *outcome->images);
    return outcome->images[outcome->n_images++] = pointer_take(contents);
}

static Hedge__Image__Contents *follow_entry(Hedge__Image__Outcome *outcome, const json_t *entry, int depth,
                                            struct err *e)
{
    struct descriptor descriptor;
    if (descriptor_parse(entry, &descriptor, e) < 0 || descriptor_check_staged(&descriptor, e) < 0)
        return NULL;
    json_auto_t *document = document_load(descriptor.digest, e);
    if (!document)
        return NULL;
    if (!document_is_index(document))
        return add_image(outcome, document, descriptor.digest, e);
    if (depth == INDEX_DEPTH_MAX) {
        err_record(e, EINVAL, "indexes are nested deeper than the limit of %d", INDEX_DEPTH_MAX);
        return NULL;
    }
    const json_t *chosen = index_choose(document, e);
    return chosen ? follow_entry(outcome, chosen, depth + 1, e) : NULL;
}

/* OCI's own annotation is often a bare tag, such as "latest", which names no repository. containerd calls an
 * image by its id too. */
static const char *entry_name(const json_t *entry)
{
    const json_t *annotations = json_field(entry, "annotations");
    const char *name = json_map_text(annotations, "io.containerd.image.name");
    const char *oci_name = json_map_text(annotations, "org.opencontainers.image.ref.name");
    if (digest_is_valid(name))
        return NULL;
    return *name ? name : strpbrk(oci_name, ":/") ? oci_name : NULL;
}

static int import_oci(Hedge__Image__Outcome *outcome, const json_t *index, struct err *e)
{
    if (!index_choose(index, e))
        return -1;
    const json_t *entry = NULL;
    size_t i = 0;
    json_array_foreach (json_field(index, "manifests"), i, entry) {
        if (!index_entry_is_usable(entry))
            continue;
        Hedge__Image__Contents *image = follow_entry(outcome, entry, 1, e);
        if (!image || (entry_name(entry) && add_name(image, entry_name(entry), e) < 0))
            return -1;
    }
    return 0;
}

static const char *layer_type(const char *digest)
{
    uint8_t magic[4] = {0};
    scoped_fd int fd = open(digest_hex(digest), O_RDONLY | O_CLOEXEC);
    read_full(fd, magic, sizeof magic);
    if (memcmp(magic, "\x1f\x8b", 2) == 0)
        return OCI_TYPE "layer.v1.tar+gzip";
    return memcmp(magic, "\x28\xb5\x2f\xfd", 4) == 0 ? OCI_TYPE "layer.v1.tar+zstd" : OCI_TYPE "layer.v1.tar";
}

/* `type` is NULL for a layer. */
static json_t *describe_file(const json_t *files, const json_t *name, const char *type, struct err *e)
{
    const char *path = json_string_value(name) ?: "";
    const char *digest = bundle_file(files, path);
    if (!digest) {
        err_record(e, EBADMSG, "the archive is incomplete or cut off: it lacks \"%.200s\"", path);
        return NULL;
    }
    return json_pack("{ss ss sI}", "mediaType", type ?: layer_type(digest), "digest", digest, "size",
                     (json_int_t)blob_size(digest));
}

/* Docker's layout has no manifest to keep, so this makes the one that OCI's would have. */
static json_t *make_manifest(const json_t *files, const json_t *entry, struct err *e)
{
    json_auto_t *layers = json_array();
    const json_t *path = NULL;
    size_t i = 0;
    json_array_foreach (json_field(entry, "Layers"), i, path)
        if (json_array_append_new(layers, describe_file(files, path, NULL, e)) < 0)
            return NULL;
    json_t *config = describe_file(files, json_field(entry, "Config"), OCI_TYPE "config.v1+json", e);
    return config ? json_pack("{si ss so sO}", "schemaVersion", 2, "mediaType", OCI_TYPE "manifest.v1+json",
                              "config", config, "layers", layers)
                  : NULL;
}

static int import_docker_entry(Hedge__Image__Outcome *outcome, const json_t *files, const json_t *entry,
                               struct err *e)
{
    json_auto_t *manifest = make_manifest(files, entry, e);
    scoped_free char *text = manifest ? json_dumps(manifest, JSON_COMPACT) : NULL;
    struct digest digest;
    if (!text || blob_write(text, strlen(text), &digest, e) < 0)
        return -1;
    Hedge__Image__Contents *image = add_image(outcome, manifest, digest.text, e);
    if (!image)
        return -1;
    const json_t *name = NULL;
    size_t i = 0;
    json_array_foreach (json_field(entry, "RepoTags"), i, name)
        if (add_name(image, json_string_value(name) ?: "", e) < 0)
            return -1;
    return 0;
}

static int import_docker(Hedge__Image__Outcome *outcome, const json_t *files, const char *digest,
                         struct err *e)
{
    json_auto_t *list = document_load(digest, e);
    if (!list)
        return err_wrap(e, "manifest.json");
    const json_t *entry = NULL;
    size_t i = 0;
    json_array_foreach (list, i, entry)
        if (import_docker_entry(outcome, files, entry, e) < 0)
            return -1;
    return outcome->n_images ? 0 : err_set(e, EINVAL, "manifest.json lists no image");
}

int import_run(const Hedge__Image__Request *request, Hedge__Image__Outcome *outcome, struct err *e)
{
    if (confine(request, false, e) < 0)
        return -1;
    json_auto_t *files = bundle_stage(STDIN_FILENO, request->max_size, e);
    if (!files)
        return -1;
    const char *oci = bundle_file(files, "index.json"), *docker = bundle_file(files, "manifest.json");
    if (!oci && !docker)
        return err_set(e, EINVAL,
                       "not an image archive, or one that is cut off: no index.json or manifest.json");
    json_auto_t *index = oci ? document_load(oci, e) : NULL;
    if (oci && !index)
        return err_wrap(e, "index.json");
    /* Newer versions of Docker write both, and leave the index empty for an image without a name. */
    if (docker && json_array_size(json_field(index, "manifests")) == 0)
        return import_docker(outcome, files, docker, e);
    return import_oci(outcome, index, e);
}
