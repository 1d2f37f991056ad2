/* Which kernels have a pool, and how large. */
#include "daemon/kernels.h"
#include "daemon/pool/internal.h"
#include "lib/text.h"

static bool holds(const struct shelf *shelf, const Hedge__V1__Zone *info)
{
    return shelf->kernel_id && text_equal(shelf->kernel_id, info->kernel_id);
}

struct shelf *shelf_of(struct zoned *zoned, const Hedge__V1__Zone *info)
{
    each_shelf (shelf, zoned)
        if (holds(shelf, info))
            return shelf;
    return NULL;
}

struct shelf *shelf_for(struct zoned *zoned, const Hedge__V1__Zone *info)
{
    struct shelf *found = shelf_of(zoned, info);
    each_shelf (shelf, zoned)
        if (!found && !shelf->kernel && info->elastic) {
            *shelf = (struct shelf){.kernel = xstrdup(info->kernel), .kernel_id = xstrdup(info->kernel_id)};
            found = shelf;
        }
    return found;
}

static void look_up_kernel(struct zoned *zoned, struct shelf *shelf)
{
    scoped(kernel_free) struct kernel kernel;
    scoped_free char *before = pointer_take(shelf->kernel_id);
    if (kernels_find(zoned, shelf->kernel, &kernel, &shelf->problem) < 0)
        return;
    if (!kernel.is_elastic) {
        err_record(&shelf->problem, ENOTSUP,
                   "this kernel cannot grow on demand, so it boots at its zone's size");
        return;
    }
    shelf->kernel_id = pointer_take(kernel.id);
    if (!before || !text_equal(before, shelf->kernel_id)) {
        shelf->problem = (struct err){0};
        shelf->rests_until = 0;
    }
}

void shelf_clear(struct shelf *shelf)
{
    free(shelf->kernel);
    free(shelf->kernel_id);
    *shelf = (struct shelf){0};
}

void shelves_refresh(struct zoned *zoned)
{
    each_shelf (shelf, zoned) {
        if (!shelf->kernel)
            continue;
        look_up_kernel(zoned, shelf);
        /* Two names may have come to mean one kernel. */
        bool is_needed = shelf->kernel_id && demand_at(&shelf->demand, monotonic_ns()) &&
                         shelf_of(zoned, &(Hedge__V1__Zone){.kernel_id = shelf->kernel_id}) == shelf;
        if (!is_needed && shelf != zoned->pool.shelves)
            shelf_clear(shelf);
    }
}

struct stock pool_count(struct zoned *zoned, struct shelf *shelf)
{
    const struct settings *settings = zoned->settings;
    uint64_t least = shelf == zoned->pool.shelves ? settings->pool.least : 0;
    uint64_t wanted = MIN(MAX(demand_at(&shelf->demand, monotonic_ns()), least), settings->pool.most);
    struct stock stock = {.wanted = shelf->kernel_id ? (uint32_t)wanted : 0};
    const struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        if (is_in_stock(zone) && holds(shelf, zone->info))
            ++*(zone->warmth.is_ready ? &stock.ready : &stock.booting);
    return stock;
}
