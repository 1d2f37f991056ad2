/* Two layers, from their tar archives to a finished disk. */
#include "daemon/image/helper/blob.h"
#include "daemon/image/helper/helper.h"
#include "daemon/image/helper/layer.h"
#include "tests/fuzz/fuzz.h"

void report_progress(const char *subject, const char *activity, uint64_t done, uint64_t total)
{
    (void)subject, (void)activity, (void)done, (void)total;
}

static bool apply(struct layers *layers, struct input archive)
{
    struct err e;
    struct digest digest = digest_of(archive.data, archive.size);
    as_file(archive, digest_hex(digest.text));
    int result = layer_apply(layers, digest.text, digest.text, &e);
    unlink(digest_hex(digest.text));
    return result == 0;
}

bool fuzz(struct input input)
{
    struct err e;
    unlink("disk");
    scoped(disk_free) struct disk *disk = disk_create("disk", &e);
    require(disk);
    scoped(tree_free) struct tree tree;
    tree_init(&tree, 1000);
    struct layers layers = {.tree = &tree, .disk = disk, .max_size = 4 * MIB};
    struct input first = take_part(&input);
    if (!apply(&layers, first) || !apply(&layers, input))
        return false;
    tree_find(&tree, "kernel/image");
    return disk_finish(disk, &tree, &e) == 0;
}
