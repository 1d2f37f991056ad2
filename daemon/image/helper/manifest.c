#include "daemon/image/helper/manifest.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/image/helper/blob.h"
#include "lib/file.h"
#include "lib/message.h"
#include "lib/text.h"

/* U+FDD0, which Unicode sets aside for a program's own use, in JSON and in UTF-8. */
#define NUL_STAND_IN_ESCAPE "\\ufdd0"
#define NUL_STAND_IN "\xef\xb7\x90"

json_t *json_field(const json_t *object, const char *key)
{
    json_t *found = NULL, *value = NULL;
    const char *name = NULL;
    json_object_foreach ((json_t *)object, name, value)
        if (strcasecmp(name, key) == 0)
            found = value;
    return found;
}

const char *json_text(const json_t *object, const char *key)
{
    return json_string_value(json_field(object, key)) ?: "";
}

const char *json_map_text(const json_t *map, const char *key)
{
    return json_string_value(json_object_get(map, key)) ?: "";
}

/* JSON_ALLOW_NUL would not do: it still refuses a NUL in a key, such as a label's. */
static char *replace_nuls(const char *data, size_t size)
{
    const size_t length = strlen(NUL_STAND_IN_ESCAPE);
    char *copy = memcpy(xcalloc(1, size + 1), data, size);
    for (size_t i = 0; i + length <= size; i += copy[i] == '\\' ? 2 : 1)
        if (memcmp(copy + i, "\\u0000", length) == 0)
            memcpy(copy + i, NUL_STAND_IN_ESCAPE, length);
    return copy;
}

json_t *document_parse(const char *data, size_t size, struct err *e)
{
    json_error_t error;
    scoped_free char *text = replace_nuls(data, size);
    json_t *document = json_loadb(text, size, 0, &error);
    if (!document)
        err_record(e, EBADMSG, "not valid JSON: %s", error.text);
    return document;
}

json_t *document_load(const char *digest, struct err *e)
{
    size_t size = 0;
    scoped_free char *data = file_read(AT_FDCWD, digest_hex(digest), DOCUMENT_MAX, &size, e);
    if (!data || digest_expect(digest, digest_of(data, size).text, e) < 0)
        return NULL;
    return document_parse(data, size, e);
}

int descriptor_parse(const json_t *json, struct descriptor *descriptor, struct err *e)
{
    const json_t *size = json_field(json, "size");
    *descriptor = (struct descriptor){json_text(json, "digest"), json_integer_value(size)};
    if (!digest_is_valid(descriptor->digest))
        return err_set(e, EBADMSG, "\"%.140s\" is not a SHA-256 digest", descriptor->digest);
    if (!json_is_integer(size) || json_integer_value(size) < 0)
        return err_set(e, EBADMSG, "%s has no valid size", descriptor->digest);
    return 0;
}

int descriptor_check_staged(const struct descriptor *descriptor, struct err *e)
{
    int64_t size = blob_size(descriptor->digest);
    if (size < 0)
        return err_set(e, EBADMSG, "the archive is incomplete or cut off: it lacks %s", descriptor->digest);
    if ((uint64_t)size != descriptor->size)
        return err_set(e, EBADMSG, "wrong size: %s has %" PRId64 " bytes, not %" PRIu64, descriptor->digest,
                       size, descriptor->size);
    return 0;
}

bool document_is_index(const json_t *document)
{
    return json_is_array(json_field(document, "manifests"));
}

/* What is left unsaid is taken to fit. */
static bool platform_fits(const json_t *platform)
{
    const char *os = json_text(platform, "os"), *architecture = json_text(platform, "architecture");
    return (!*os || text_equal(os, "linux")) &&
           (!*architecture || text_equal(architecture, "amd64") || text_equal(architecture, "x86_64"));
}

static bool is_attachment(const json_t *entry)
{
    const char *artifact = json_text(entry, "artifactType");
    const json_t *annotations = json_field(entry, "annotations");
    return *json_map_text(annotations, "vnd.docker.reference.type") ||
           *json_map_text(annotations, "io.containerd.manifest.subject") ||
           text_equal(json_text(json_field(entry, "platform"), "os"), "unknown") ||
           (*artifact && !strstr(artifact, ".image."));
}

bool index_entry_is_usable(const json_t *entry)
{
    return !is_attachment(entry) && platform_fits(json_field(entry, "platform"));
}

/* Plain amd64 runs on every machine, while its variants v2 to v4 need more of the processor. */
static int entry_rank(const json_t *entry)
{
    const json_t *platform = json_field(entry, "platform");
    const char *variant = json_text(platform, "variant");
    if (!index_entry_is_usable(entry))
        return 0;
    if (!platform)
        return 1;
    return !*variant || text_equal(variant, "v1") ? 3 : 2;
}

const json_t *index_choose(const json_t *index, struct err *e)
{
    const json_t *best = NULL, *entry = NULL;
    int best_rank = 0;
    char others[256] = "";
    size_t i = 0;
    json_array_foreach (json_field(index, "manifests"), i, entry) {
        const json_t *platform = json_field(entry, "platform");
        size_t used = strlen(others);
        if (!is_attachment(entry))
            snprintf(others + used, sizeof others - used, "%s%s/%s", used ? ", " : "",
                     json_text(platform, "os"), json_text(platform, "architecture"));
        if (entry_rank(entry) > best_rank) {
            best_rank = entry_rank(entry);
            best = entry;
        }
    }
    if (!best && *others)
        err_record(e, EINVAL, "wrong architecture or OS: the image is for %s, not linux/amd64", others);
    else if (!best)
        err_record(e, EINVAL, "the index lists no image");
    return best;
}

static int check_kind(const json_t *manifest, struct err *e)
{
    const char *type = json_text(json_field(manifest, "config"), "mediaType");
    const json_t *layers = json_field(manifest, "layers");
    if (json_integer_value(json_field(manifest, "schemaVersion")) == 1)
        return err_set(e, EINVAL, "the manifest has Docker's obsolete schema 1; push the image again");
    if (!json_is_object(json_field(manifest, "config")) ||
        (layers && !json_is_array(layers) && !json_is_null(layers)))
        return err_set(e, EBADMSG, "not an image manifest");
    if (*type && !text_equal(type, "application/vnd.oci.image.config.v1+json") &&
        !text_equal(type, "application/vnd.docker.container.image.v1+json") &&
        !text_equal(type, "application/octet-stream"))
        return err_set(e, EINVAL, "not a container image: its configuration is %.100s", type);
    if (json_array_size(layers) > IMAGE_LAYERS_MAX)
        return err_set(e, EFBIG, "the image has more than the limit of %d layers", IMAGE_LAYERS_MAX);
    return 0;
}

static int add_layer(Hedge__Image__Contents *contents, const json_t *layer, struct err *e)
{
    struct descriptor descriptor;
    if (descriptor_parse(layer, &descriptor, e) < 0)
        return -1;
    if (strstr(json_text(layer, "mediaType"), "+encrypted"))
        return err_set(e, EINVAL, "layer %s is encrypted, which is not supported", descriptor.digest);
    contents->layers = xreallocarray(contents->layers, contents->n_layers + 1, sizeof *contents->layers);
    contents->layers[contents->n_layers++] = xstrdup(descriptor.digest);
    return 0;
}

Hedge__Image__Contents *manifest_contents(const json_t *manifest, const char *digest, struct err *e)
{
    struct descriptor config;
    if (check_kind(manifest, e) < 0 || descriptor_parse(json_field(manifest, "config"), &config, e) < 0)
        return NULL;
    if (config.size > DOCUMENT_MAX) {
        err_record(e, EFBIG, "the image's configuration is larger than the limit of %d bytes", DOCUMENT_MAX);
        return NULL;
    }
    scoped_message Hedge__Image__Contents *contents = xcalloc(1, sizeof *contents);
    hedge__image__contents__init(contents);
    contents->id = xstrdup(config.digest);
    contents->manifest_digest = xstrdup(digest);
    const json_t *layer = NULL;
    size_t i = 0;
    json_array_foreach (json_field(manifest, "layers"), i, layer)
        if (add_layer(contents, layer, e) < 0)
            return NULL;
    return pointer_take(contents);
}

bool manifest_blob(const json_t *manifest, size_t index, struct descriptor *descriptor)
{
    struct err absent;
    const json_t *json =
        index ? json_array_get(json_field(manifest, "layers"), index - 1) : json_field(manifest, "config");
    return descriptor_parse(json, descriptor, &absent) == 0;
}

static const json_t *diff_ids(const json_t *config)
{
    return json_field(json_field(config, "rootfs"), "diff_ids");
}

const char *config_diff_id(const json_t *config, size_t layer)
{
    return json_string_value(json_array_get(diff_ids(config), layer)) ?: "";
}

int config_check(const json_t *config, size_t layer_count, struct err *e)
{
    if (!platform_fits(config))
        return err_set(e, EINVAL, "wrong architecture or OS: the image is for %.40s/%.40s, not linux/amd64",
                       json_text(config, "os"), json_text(config, "architecture"));
    if (json_array_size(diff_ids(config)) != layer_count)
        return err_set(e, EBADMSG, "the manifest lists %zu layers, but the configuration %zu", layer_count,
                       json_array_size(diff_ids(config)));
    for (size_t i = 0; i < layer_count; i++)
        if (!digest_is_valid(config_diff_id(config, i)))
            return err_set(e, EBADMSG, "the diff_id of layer %zu is not a SHA-256 digest", i + 1);
    return 0;
}

static int copy_text(const json_t *value, const char *key, char **text, struct err *e)
{
    if (value && !json_is_null(value) && !json_is_string(value))
        return err_set(e, EBADMSG, "%s in the image's configuration has the wrong type", key);
    const char *given = json_string_value(value) ?: "";
    if (strstr(given, NUL_STAND_IN))
        return err_set(e, EBADMSG, "%s in the image's configuration has a NUL character", key);
    *text = xstrdup(given);
    return 0;
}

/* Docker takes a lone string for a list of one. */
static int copy_list(const json_t *value, const char *key, char ***list, size_t *count, struct err *e)
{
    if (!value || json_is_null(value))
        return 0;
    size_t size = json_is_array(value) ? json_array_size(value) : 1;
    *list = xcalloc(size + 1, sizeof **list);
    for (; *count < size; ++*count)
        if (copy_text(json_is_array(value) ? json_array_get(value, *count) : value, key, &(*list)[*count],
                      e) < 0)
            return -1;
    return 0;
}

int config_describe(const json_t *config, Hedge__Image__Unpacked *out, struct err *e)
{
    const json_t *run = json_field(config, "config");
    if (copy_list(json_field(run, "Entrypoint"), "Entrypoint", &out->entrypoint, &out->n_entrypoint, e) < 0 ||
        copy_list(json_field(run, "Cmd"), "Cmd", &out->command, &out->n_command, e) < 0 ||
        copy_list(json_field(run, "Env"), "Env", &out->env, &out->n_env, e) < 0 ||
        copy_text(json_field(run, "User"), "User", &out->user, e) < 0 ||
        copy_text(json_field(run, "WorkingDir"), "WorkingDir", &out->directory, e) < 0)
        return -1;
    return copy_text(json_field(run, "StopSignal"), "StopSignal", &out->stop_signal, e);
}
