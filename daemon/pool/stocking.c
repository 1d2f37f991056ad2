/* Brings each pool to its size, one zone at a time and between the real starts. */
#include "daemon/create.h"
#include "daemon/life.h"
#include "daemon/pool/internal.h"
#include "daemon/resources/resources.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/zone-limits.h"

/* A pod's start is several calls with gaps between them. */
#define QUIET_NS NS_PER_S
/* Or starts that never cease would all be cold. */
#define WAIT_FOR_QUIET_NS (30 * NS_PER_S)
/* After 20 s, Linux would report a stall. */
#define HOLD_NS (15 * NS_PER_S)
#define REST_AFTER_FAILURE_NS (60 * NS_PER_S)
/* Or it would fill again with what it has just given up. */
#define REST_AFTER_YIELDING_NS (10 * NS_PER_S)
enum { LOOK_AGAIN_MS = 500, LOOK_LATER_MS = 15000 };

/* More than the resource manager keeps from caches, so that the pool does not fill only to yield. */
#define MEMORY_LEFT_FREE (256 * MIB)

static void on_review_due(void *owner);

static void review_in(struct zoned *zoned, uint64_t delay_ms)
{
    struct warm_pool *pool = &zoned->pool;
    uint64_t due_at = monotonic_ns() + delay_ms * NS_PER_MS;
    if (pool->timer && pool->review_due_at <= due_at)
        return;
    pool->review_due_at = due_at;
    timer_set(&pool->timer, zoned->loop, delay_ms, on_review_due, zoned);
}

void pool_review_soon(struct zoned *zoned)
{
    if (zoned->settings->pool.most)
        review_in(zoned, 0);
}

void pool_open(struct zoned *zoned)
{
    if (!zoned->settings->pool.most)
        return;
    zoned->pool.recipe = warm_zone_recipe(zoned);
    zoned->pool.shelves[0].kernel = zoned->pool.shelves[0].kernel ?: xstrdup(zoned->settings->zones.kernel);
    shelves_refresh(zoned);
    pool_review_soon(zoned);
}

void pool_reconfigure(struct zoned *zoned)
{
    const char *kernel = zoned->pool.shelves[0].kernel;
    if (!zoned->settings->pool.most || zoned->pool.recipe != warm_zone_recipe(zoned) || !kernel ||
        !text_equal(kernel, zoned->settings->zones.kernel)) {
        struct zone *zone = NULL;
        TAILQ_FOREACH (zone, &zoned->zones, siblings)
            if (is_in_stock(zone))
                zone_stop(zone, "%s", "");
        each_shelf (shelf, zoned)
            shelf_clear(shelf);
    }
    pool_open(zoned);
}

bool pool_adopt(struct zone *zone, const struct xen_domain *domain)
{
    struct zoned *zoned = zone->zoned;
    if (!domain || domain->state != DOMAIN_PAUSED || !zone->warmth.recipe ||
        zone->warmth.recipe != zoned->pool.recipe)
        return false;
    /* Demand is not stored, but the pool's size was its result. */
    struct shelf *shelf = shelf_for(zoned, zone->info);
    if (shelf)
        demand_note_stock(&shelf->demand, monotonic_ns());
    return shelf != NULL;
}

static bool is_anything_starting(const struct zoned *zoned)
{
    const struct zone *zone = NULL;
    const struct container *container = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        if (zone->info->state == ZONE_STATE(STARTING) && !zone->warmth.is_warm)
            return true;
        TAILQ_FOREACH (container, &zone->containers, siblings)
            if (container->info->state == CONTAINER_STATE(STARTING))
                return true;
    }
    return false;
}

/* Pauses a boot that is under way while there are starts. Returns whether a new one has to wait too. */
static bool give_way(struct zoned *zoned)
{
    struct warm_pool *pool = &zoned->pool;
    uint64_t now = monotonic_ns();
    if (is_anything_starting(zoned))
        pool->disturbed_at = now;
    bool is_disturbed = now - pool->disturbed_at < QUIET_NS;
    pool->waiting_since = is_disturbed ? pool->waiting_since ?: now : 0;
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        if (is_in_stock(zone))
            warm_zone_hold(zone, is_disturbed && now - pool->waiting_since < HOLD_NS);
    if (is_disturbed)
        review_in(zoned, LOOK_AGAIN_MS);
    return is_disturbed && now - pool->waiting_since < WAIT_FOR_QUIET_NS;
}

void pool_note_start(struct zoned *zoned, const Hedge__V1__Zone *info, bool is_warm)
{
    struct shelf *shelf =
        zoned->settings->pool.most && info->network && !info->n_devices ? shelf_for(zoned, info) : NULL;
    if (!shelf)
        return;
    ++*(is_warm ? &shelf->warm_starts : &shelf->cold_starts);
    zoned->pool.disturbed_at = monotonic_ns();
    demand_note_start(&shelf->demand, zoned->pool.disturbed_at);
    give_way(zoned);
}

static void rest(struct shelf *shelf, const char *problem)
{
    log_warning("the pool of %s: %s", shelf->kernel, problem);
    err_record(&shelf->problem, EIO, "%s", problem);
    shelf->rests_until = monotonic_ns() + REST_AFTER_FAILURE_NS;
}

void pool_yield(struct zoned *zoned)
{
    zoned->pool.yielded_at = monotonic_ns();
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        if (is_in_stock(zone) && !is_reserved(zone)) {
            zone_stop(zone, "%s", "");
            zoned->pool.is_yielding = true;
        }
}

void pool_note_teardown(struct zone *zone)
{
    struct zoned *zoned = zone->zoned;
    struct shelf *shelf = shelf_of(zoned, zone->info);
    if (shelf && *zone->info->reason)
        rest(shelf, zone->info->reason);
    struct zone *other = NULL;
    TAILQ_FOREACH (other, &zoned->zones, siblings)
        if (other->warmth.is_warm && other->info->state == ZONE_STATE(STOPPING) && zone_has_domain(other))
            return;
    zoned->pool.is_yielding = false;
    TAILQ_FOREACH (other, &zoned->zones, siblings)
        if (other->info->state == ZONE_STATE(STARTING) || other->info->sleep)
            zone_changed(other);
}

static void remove_surplus(struct zoned *zoned)
{
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        if (!is_in_stock(zone) || is_reserved(zone))
            continue;
        struct shelf *shelf = shelf_of(zoned, zone->info);
        struct stock stock = shelf ? pool_count(zoned, shelf) : (struct stock){0};
        if (!shelf || stock.ready + stock.booting > stock.wanted)
            zone_stop(zone, "%s", "");
    }
}

static bool has_room(struct zoned *zoned, struct err *e)
{
    struct memory_account account;
    if (resources_account(zoned, &account, e) < 0)
        return false;
    uint64_t free = account.for_zones - MIN(account.held, account.for_zones),
             yielded_at = zoned->pool.yielded_at;
    if (zoned->is_drained)
        err_record(e, EBUSY, "the node is drained");
    else if (free < ZONE_MEMORY_LEAST + MEMORY_LEFT_FREE)
        err_record(e, ENOMEM, "the node has only %s free", size_format(free).text);
    else if (account.requested + ZONE_MEMORY_LEAST > account.for_zones)
        err_record(e, ENOMEM, "all of the node's memory is promised");
    else if (yielded_at && monotonic_ns() - yielded_at < REST_AFTER_YIELDING_NS)
        err_record(e, ENOMEM, "other zones want more memory");
    else
        return true;
    return false;
}

static void add_zone(struct zoned *zoned, struct shelf *shelf)
{
    struct err e;
    shelf->problem = (struct err){0};
    if (has_room(zoned, &shelf->problem) && !create_warm(zoned, shelf->kernel, &e)) {
        rest(shelf, e.text);
        pool_review_soon(zoned);
    }
}

static void on_review_due(void *owner)
{
    struct zoned *zoned = owner;
    shelves_refresh(zoned);
    remove_surplus(zoned);
    struct shelf *emptiest = NULL;
    uint32_t fewest = UINT32_MAX, booting = 0;
    bool may_change = false;
    each_shelf (shelf, zoned) {
        struct stock stock = pool_count(zoned, shelf);
        booting += stock.booting;
        may_change |= stock.ready != stock.wanted || demand_at(&shelf->demand, monotonic_ns());
        if (stock.ready < MIN(stock.wanted, fewest) && monotonic_ns() >= shelf->rests_until) {
            emptiest = shelf;
            fewest = stock.ready;
        }
    }
    /* Nothing tells of demand that lapses, or of memory that a zone gives back. */
    if (may_change)
        review_in(zoned, LOOK_LATER_MS);
    if (!emptiest && !booting)
        zoned->pool.waiting_since = 0;
    else if (!give_way(zoned) && !booting)
        add_zone(zoned, emptiest);
}
