/* Jobs and the network: what they need when they begin, and what they leave on the node. A job that fails
 * may have done any part of its work. */
#include "daemon/job.h"
#include "daemon/life.h"
#include "daemon/network/network.h"
#include "daemon/warden-process.h"
#include "tests/unit/life-rig.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static struct {
    struct job job;
    job_work *work;
    uint32_t slot;
} running;

static uint32_t slot_holders[SLOT_COUNT]; /* by number */
static enum { NETWORK_UNASKED, NETWORK_ASKED, NETWORK_CONNECTED } network;

static bool takes_effect(int result)
{
    return result == 0 || rig_one_in(2);
}

int job_build_domain(const struct zone *zone, struct job *job, struct err *e)
{
    int result = rig_may_fail("build the domain", e);
    rig.has_domain = takes_effect(result);
    job->built.id = 7;
    guest_build();
    return result;
}

int job_create_disks(const struct zone *zone, struct job *job, struct err *e)
{
    int result = rig_may_fail("create the disks", e);
    rig.has_disks = takes_effect(result);
    return result;
}

int warden_process_start(const struct zone *zone, struct job *job, struct err *e)
{
    int result = rig_may_fail("start the warden", e);
    if (result == 0)
        guest_start_warden();
    else
        guest_end_warden();
    return result;
}

int job_place_container(const struct zone *zone, struct job *job, struct err *e)
{
    slot_holders[running.slot] = job->container->number;
    return rig_may_fail("place a container", e);
}

int job_clear_container(const struct zone *zone, struct job *job, struct err *e)
{
    slot_holders[running.slot] = 0;
    return rig_may_fail("clear a slot", e);
}

int job_tear_down(const struct zone *zone, struct job *job, struct err *e)
{
    int result = rig_may_fail("tear down", e);
    guest_end_warden();
    rig.has_domain &= !takes_effect(result);
    rig.has_disks &= !takes_effect(result);
    if (!rig.has_disks)
        memset(slot_holders, 0, sizeof slot_holders);
    return result;
}

int job_release_network(const struct zone *zone, struct job *job, struct err *e)
{
    int result = rig_may_fail("release the network", e);
    rig.has_network &= !takes_effect(result);
    return result;
}

int job_delete_files(const struct zone *zone, struct job *job, struct err *e)
{
    int result = rig_may_fail("delete the files", e);
    rig.has_files &= !takes_effect(result);
    return result;
}

static void check_slot(const struct container *container, job_work *work)
{
    uint32_t holder = slot_holders[container->slot];
    require(container->slot >= SLOT_FIRST_CONTAINER);
    require(holder == 0 || (work == job_clear_container && holder == container->number));
    require(!guest_may_use_disks(container));
    const struct container *other = NULL;
    TAILQ_FOREACH (other, &container->zone->containers, siblings)
        require(other == container || other->slot != container->slot);
}

static void check_job(const struct zone *zone, job_work *work)
{
    Hedge__V1__Zone__State state = zone->info->state;
    require(ledger_has_zone());
    if (work == job_build_domain)
        require(state == ZONE_STATE(STARTING) && !rig.has_domain);
    else if (work == job_create_disks)
        require(state == ZONE_STATE(STARTING) && rig.has_domain && !rig.has_disks);
    else if (work == warden_process_start)
        require(state < ZONE_STATE(STOPPED) && rig.has_domain);
    else if (work == job_place_container || work == job_clear_container)
        require(state < ZONE_STATE(STOPPING) && rig.has_disks);
    else if (work == job_tear_down)
        require(state == ZONE_STATE(STOPPING) && !zone->warden.control && network == NETWORK_UNASKED);
    else
        require(state == ZONE_STATE(STOPPED) && !rig.has_domain && !rig.has_disks);
    if (work == job_delete_files)
        require(zone->removing && !rig.has_network);
}

void job_start(struct zone *zone, struct container *container, job_work *work,
               void (*done)(struct job *job, const struct err *failure))
{
    require(!running.work);
    check_job(zone, work);
    if (container)
        check_slot(container, work);
    running.job = (struct job){.zone = zone, .container = container, .done = done};
    running.work = work;
    running.slot = container ? container->slot : 0;
    zone->working = true;
}

bool node_finish_job(void)
{
    if (!running.work)
        return false;
    struct job job = running.job;
    /* Its thread may read these until now. */
    require(job.zone->working && !job.zone->gone);
    require(!job.container || (!job.container->gone && job.container->slot == running.slot));
    rig_note("a job ends");
    struct err e;
    int result = pointer_take(running.work)(job.zone, &job, &e);
    job.zone->working = false;
    zone_changed(job.zone);
    job.done(&job, result < 0 ? &e : NULL);
    return true;
}

bool network_advance(struct zone *zone)
{
    require(zone->info->state == ZONE_STATE(STARTING));
    if (!zone->info->network || network != NETWORK_UNASKED)
        return network != NETWORK_ASKED;
    struct err e;
    if (rig_may_fail("get the ports", &e) < 0) {
        zone_fail(zone, &e);
    } else {
        network = NETWORK_ASKED;
        rig.has_network = true;
    }
    return false;
}

void network_abandon(struct zone *zone)
{
    network = NETWORK_UNASKED;
}

bool node_connect_network(void)
{
    if (network != NETWORK_ASKED)
        return false;
    struct err e;
    network = NETWORK_CONNECTED;
    if (rig_may_fail("connect the network", &e) < 0)
        zone_fail(rig.zone, &e);
    zone_changed(rig.zone);
    return true;
}
