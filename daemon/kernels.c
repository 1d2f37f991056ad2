#include "daemon/kernels.h"

#include "lib/patterns.h"
#include "lib/text.h"

/* Not by name: an image can be given another. */
static bool is_listed(const struct zoned *zoned, const char *id, const char *version)
{
    char *const *revoked = zoned->settings->zones.revoked_kernels;
    return patterns_match(revoked, id) || patterns_match(revoked, text_after(id, "sha256:") ?: id) ||
           patterns_match(revoked, version);
}

int kernels_find(struct zoned *zoned, const char *reference, struct kernel *kernel, struct err *e)
{
    if (images_find_kernel(zoned->images, reference, kernel, e) < 0)
        return -1;
    if (is_listed(zoned, kernel->id, kernel->version))
        return err_set(e, EPERM, "the kernel %s (%s) is revoked (zones.revoked_kernels)", reference,
                       kernel->version);
    return 0;
}

bool kernel_is_revoked(const struct zone *zone)
{
    return is_listed(zone->zoned, zone->info->kernel_id, zone->info->kernel_version);
}

bool kernel_is_superseded(const struct zone *zone)
{
    scoped(kernel_free) struct kernel current = {0};
    struct err ignored; /* then nothing has taken its place */
    return images_find_kernel(zone->zoned->images, zone->info->kernel, &current, &ignored) == 0 &&
           !text_equal(current.id, zone->info->kernel_id);
}
