#include "daemon/resources/memory-plan.h"

#define STEP_LEAST (32 * MIB)
#define MARGIN (8 * MIB) /* left to a zone whose unused allowance is taken */
#define TAKEN_AT_ONCE (64 * MIB)
#define KEPT_FROM_CACHES (128 * MIB) /* or one zone that reads files would leave no room for a new one */

#define each_holder(holder, plan) \
    for (struct holder * (holder) = (plan)->holders; (holder) < (plan)->holders + (plan)->count; (holder)++)

static uint64_t less(uint64_t a, uint64_t b)
{
    return a - MIN(a, b);
}

static uint64_t lack(const struct holder *holder)
{
    uint64_t wanted = MIN(holder->held + MAX(STEP_LEAST, holder->held / 2), holder->ceiling);
    return holder->wants ? less(wanted, holder->allowance) : 0;
}

static bool is_starved(const struct holder *holder)
{
    return holder->waits && holder->allowance <= holder->held + MIB && holder->allowance < holder->ceiling;
}

static uint64_t promised(const struct memory_plan *plan)
{
    uint64_t sum = MEMORY_KEPT_FREE;
    each_holder (holder, plan)
        sum += less(holder->allowance, holder->held);
    return sum;
}

static void cut_unused(struct memory_plan *plan, uint64_t needed, uint64_t margin)
{
    if (plan->free >= promised(plan) + needed)
        return;
    each_holder (holder, plan)
        if (!holder->is_fixed && !holder->waits && !(margin && holder->wants))
            holder->allowance = MIN(holder->allowance, holder->held + margin);
}

static void grant(struct holder *holder, uint64_t bytes, uint64_t *spare)
{
    bytes = MIN(bytes, *spare) / MIB * MIB;
    holder->allowance += bytes;
    *spare -= bytes;
}

static uint64_t spare_for(const struct holder *holder, uint64_t spare)
{
    return holder->waits ? spare : less(spare, KEPT_FROM_CACHES);
}

/* Those below their request come first. What nobody needs is lent, so that few ever have to ask. */
static void grant_wants(struct memory_plan *plan, uint64_t *spare)
{
    each_holder (holder, plan)
        grant(holder, MIN(lack(holder), less(holder->request, holder->allowance)), spare);
    each_holder (holder, plan)
        grant(holder, MIN(lack(holder), spare_for(holder, *spare)), spare);
    each_holder (holder, plan)
        if (holder->wants && lack(holder) < MIB) {
            grant(holder, MIN(holder->ceiling - holder->allowance, less(*spare, KEPT_FROM_CACHES) / 2),
                  spare);
            holder->wants = false;
        }
}

static uint64_t excess(const struct holder *holder)
{
    return holder->is_fixed ? 0 : less(holder->held, holder->request);
}

/* One that is above its own request takes only from one that is far further above, or they would take turns.
 */
static void take_for(struct memory_plan *plan, struct holder *starved)
{
    struct holder *victim = NULL;
    uint64_t largest = starved->held + MIB < starved->request ? MIB : excess(starved) + 2 * TAKEN_AT_ONCE;
    each_holder (holder, plan) {
        if (holder->held > holder->ceiling + MIB)
            return; /* that is on its way */
        if (excess(holder) > largest) {
            victim = holder;
            largest = excess(holder);
        }
    }
    if (victim)
        victim->allowance = victim->ceiling =
            MIN(victim->held - MIN(largest, TAKEN_AT_ONCE), victim->ceiling);
    else
        starved->ceiling = starved->allowance;
}

static void relieve(struct memory_plan *plan)
{
    each_holder (holder, plan)
        plan->is_any_starved |= is_starved(holder);
    bool is_urgent = plan->is_any_starved || plan->spare < plan->newcomer;
    each_holder (holder, plan) {
        holder->give_back = excess(holder) > MIB && !holder->waits && (is_urgent || !holder->wants);
        if (plan->may_force && is_starved(holder))
            take_for(plan, holder);
    }
}

void memory_plan_make(struct memory_plan *plan)
{
    uint64_t wanted = 0, waited_for = 0;
    bool is_any_held_down = false;
    each_holder (holder, plan) {
        holder->ceiling = MIN(holder->ceiling, holder->limit);
        /* It may have grown just as its allowance was cut. */
        holder->allowance = MIN(MAX(holder->allowance, holder->held), holder->ceiling);
        holder->wants = (holder->wants || holder->waits) && !holder->is_fixed;
        holder->give_back = false;
        wanted += lack(holder);
        waited_for += holder->waits ? MIN(lack(holder), MARGIN) : 0;
        is_any_held_down |= holder->ceiling < holder->limit;
    }
    cut_unused(plan, plan->newcomer + wanted + (is_any_held_down ? TAKEN_AT_ONCE : 0), MARGIN);
    cut_unused(plan, plan->newcomer + waited_for, 0);
    plan->spare = less(plan->free, promised(plan));
    plan->is_short = plan->spare < plan->newcomer;
    uint64_t spare = plan->spare - (plan->is_short ? 0 : plan->newcomer);
    bool can_relent = spare >= wanted + TAKEN_AT_ONCE;
    grant_wants(plan, &spare);
    each_holder (holder, plan) {
        plan->is_short |= holder->wants;
        if (can_relent)
            holder->ceiling = holder->limit;
    }
    if (plan->is_short)
        relieve(plan);
}
