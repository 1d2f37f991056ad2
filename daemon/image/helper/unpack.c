/* Makes the disk of one staged image and, if the image holds a kernel, the files that boot it. */
#include "daemon/image/helper/blob.h"
#include "daemon/image/helper/helper.h"
#include "daemon/image/helper/kernel.h"
#include "daemon/image/helper/layer.h"
#include "daemon/image/helper/manifest.h"
#include "lib/message.h"
#include "lib/text.h"

/* The step before this one read the manifest too, but it faced the network or a whole archive. */
static int check_against_manifest(const Hedge__Image__Contents *claimed, struct err *e)
{
    json_auto_t *manifest = document_load(claimed->manifest_digest, e);
    scoped_message Hedge__Image__Contents *contents =
        manifest ? manifest_contents(manifest, claimed->manifest_digest, e) : NULL;
    if (!contents)
        return -1;
    bool same = contents->n_layers == claimed->n_layers;
    for (size_t i = 0; same && contents_blob(contents, i); i++)
        same = text_equal(contents_blob(contents, i), contents_blob(claimed, i));
    if (!same)
        return err_set(e, EPROTO, "the staged blobs are not those of the manifest");
    struct descriptor blob;
    for (size_t i = 0; manifest_blob(manifest, i, &blob); i++)
        if (descriptor_check_staged(&blob, e) < 0)
            return -1;
    return 0;
}

static int hash_disk(struct disk *disk, const char *id, char **digest, struct err *e)
{
    scoped(hasher_free) EVP_MD_CTX *hasher = hasher_new();
    for (uint64_t done = 0; done < disk->size;) {
        ssize_t count = pread(disk->fd, disk->packed, sizeof disk->packed, (off_t)done);
        if (count <= 0)
            return err_sys(e, "read the image's disk");
        EVP_DigestUpdate(hasher, disk->packed, count);
        done += count;
        report_progress(id, "Storing", done, disk->size);
    }
    *digest = xstrdup(hasher_finish(hasher).text);
    return 0;
}

int unpack_run(const Hedge__Image__Request *request, Hedge__Image__Outcome *outcome, struct err *e)
{
    const Hedge__Image__Contents *contents = request->unpack;
    if (confine(request, false, e) < 0 || check_against_manifest(contents, e) < 0)
        return -1;
    Hedge__Image__Unpacked *unpacked = outcome->unpacked = xcalloc(1, sizeof *unpacked);
    hedge__image__unpacked__init(unpacked);
    json_auto_t *config = document_load(contents->id, e);
    if (!config)
        return err_wrap(e, "the image's configuration");
    if (config_check(config, contents->n_layers, e) < 0 || config_describe(config, unpacked, e) < 0)
        return -1;
    scoped(disk_free) struct disk *disk = disk_create(product_name(contents->id, PRODUCT_DISK).text, e);
    if (!disk)
        return -1;
    scoped(tree_free) struct tree tree;
    tree_init(&tree, request->max_files);
    struct layers layers = {.tree = &tree, .disk = disk, .max_size = request->max_size};
    for (size_t i = 0; i < contents->n_layers; i++)
        if (layer_apply(&layers, contents->layers[i], config_diff_id(config, i), e) < 0)
            return -1;
    if (disk_finish(disk, &tree, e) < 0 || hash_disk(disk, contents->id, &unpacked->disk_digest, e) < 0)
        return -1;
    return kernel_prepare(&tree, disk, contents->id, unpacked, e);
}
