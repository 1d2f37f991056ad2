#include <inttypes.h>
#include <stdio.h>

#include "lib/text.h"
#include "lib/units.h"
#include "tools/xen/pvh.h"

enum { LIST_BATCH = 32 };

static enum xen_domain_state state_of(uint32_t flags)
{
    uint32_t reason = flags >> XEN_DOMINF_shutdownshift & XEN_DOMINF_shutdownmask;
    if (flags & XEN_DOMINF_dying)
        return DOMAIN_DYING;
    if (flags & XEN_DOMINF_shutdown && reason == SHUTDOWN_suspend)
        return DOMAIN_SUSPENDED;
    if (flags & XEN_DOMINF_shutdown)
        return reason == SHUTDOWN_crash || reason == SHUTDOWN_watchdog ? DOMAIN_CRASHED : DOMAIN_POWERED_OFF;
    return flags & XEN_DOMINF_paused ? DOMAIN_PAUSED : DOMAIN_RUNNING;
}

static struct xen_domain domain_from(const xc_domaininfo_t *info)
{
    struct xen_domain domain = {
        .id = info->domain,
        .state = state_of(info->flags),
        .idle = info->flags & XEN_DOMINF_blocked,
        .vcpus = info->nr_online_vcpus,
        .memory = info->tot_pages * XC_PAGE_SIZE,
        .allowed_memory = MAX(info->max_pages * XC_PAGE_SIZE, MEMORY_SLACK) - MEMORY_SLACK,
        .cpu_ns = info->cpu_time,
    };
    memcpy(domain.uuid.bytes, info->handle, sizeof info->handle);
    return domain;
}

int xen_find_domain(struct xen *xen, uint32_t id, struct xen_domain *domain, struct err *e)
{
    xc_domaininfo_t info;
    if (xc_domain_getinfolist(xen->control, id, 1, &info) != 1 || info.domain != id)
        return err_set(e, ESRCH, "domain %u has gone", id);
    *domain = domain_from(&info);
    return 0;
}

int xen_list_domains(struct xen *xen, struct xen_domains *domains, struct err *e)
{
    scoped_free struct xen_domain *items = NULL;
    size_t total = 0;
    for (int count = LIST_BATCH; count == LIST_BATCH;) {
        xc_domaininfo_t batch[LIST_BATCH];
        count = xc_domain_getinfolist(xen->control, total ? items[total - 1].id + 1 : 0, LIST_BATCH, batch);
        if (count < 0)
            return err_sys(e, "list Xen's domains");
        items = xreallocarray(items, total + (size_t)count, sizeof *items);
        for (int i = 0; i < count; i++)
            items[total++] = domain_from(&batch[i]);
    }
    *domains = (struct xen_domains){pointer_take(items), total};
    return 0;
}

const struct xen_domain *xen_domains_find(const struct xen_domains *domains, const struct uuid *uuid)
{
    /* A zone's last domain may still be dying when its next is made. */
    const struct xen_domain *found = NULL;
    for (size_t i = 0; i < domains->count && (!found || found->state == DOMAIN_DYING); i++)
        if (memcmp(&domains->items[i].uuid, uuid, sizeof *uuid) == 0)
            found = &domains->items[i];
    return found;
}

int xen_pause_domain(struct xen *xen, uint32_t domain, struct err *e)
{
    return xc_domain_pause(xen->control, domain) < 0 ? err_sys(e, "pause domain %u", domain) : 0;
}

int xen_unpause_domain(struct xen *xen, uint32_t domain, struct err *e)
{
    return xc_domain_unpause(xen->control, domain) < 0 ? err_sys(e, "unpause domain %u", domain) : 0;
}

int xen_allow_memory(struct xen *xen, uint32_t domain, uint64_t allowed, uint64_t target, struct err *e)
{
    /* Without that, its balloon is refused memory and asks again. */
    if (xen_paging_memory(xen, domain))
        pvh_grow_paging(xen->control, domain, pvh_paging_for(allowed), &(struct err){0});
    if (xc_domain_setmaxmem(xen->control, domain, (allowed + MEMORY_SLACK) / KIB) < 0)
        return err_sys(e, "set the memory limit of domain %u", domain);
    struct store_writer writer = {.store = xen->store, .e = e};
    snprintf(writer.directory, sizeof writer.directory, "/local/domain/%u", domain);
    store_put(&writer, "memory/target", "%" PRIu64, target / KIB);
    return writer.result;
}

static int clear(struct xen *xen, uint32_t domain, uint32_t added_disks, struct err *e)
{
    return store_clear_domain(xen->store, domain, e) < 0 ? -1 : disks_wait_released(domain, added_disks, e);
}

/* The id that the domain has or had, or 0. */
static uint32_t find_in_ledger(struct xen *xen, const struct uuid *uuid)
{
    unsigned count = 0;
    scoped_free char **entries = xs_directory(xen->store, XBT_NULL, LEDGER, &count);
    for (unsigned i = 0; entries && i < count; i++) {
        scoped_free char *path = xasprintf(LEDGER "/%s", entries[i]);
        scoped_free char *owner = xs_read(xen->store, XBT_NULL, path, &(unsigned){0});
        uint64_t domain = 0;
        struct err ignored;
        if (owner && text_equal(owner, uuid_format(uuid).text) &&
            number_parse(entries[i], 1, UINT16_MAX, &domain, &ignored) == 0)
            return (uint32_t)domain;
    }
    return 0;
}

/* Someone else destroyed the domain, and may have left its xenstore entries. */
static int clear_vanished(struct xen *xen, const struct uuid *uuid, uint32_t *domain, struct err *e)
{
    uint32_t added = 0;
    if (!(*domain = find_in_ledger(xen, uuid)))
        return 0;
    return disks_wait_idle(xen->store, *domain, &added, e) < 0 ? -1 : clear(xen, *domain, added, e);
}

int xen_destroy_domain(struct xen *xen, const struct uuid *uuid, uint32_t *id, struct err *e)
{
    struct xen_domains domains;
    if (xen_list_domains(xen, &domains, e) < 0)
        return -1;
    const struct xen_domain *found = xen_domains_find(&domains, uuid);
    uint32_t domain = *id = found ? found->id : 0;
    free(domains.items);
    if (domain == 0)
        return clear_vanished(xen, uuid, id, e);

    /* xenstore goes first, while the id is still this domain's. Its back ends then let go of its pages. */
    xc_domain_pause(xen->control, domain);
    uint32_t added = 0;
    if (disks_wait_idle(xen->store, domain, &added, e) < 0)
        return -1;
    /* Xen would free a vCPU that its cap has parked before it stops the timer that unparks it. */
    xen_schedule_domain(xen, domain, XEN_USUAL_WEIGHT, 0, &(struct err){0});
    xs_release_domain(xen->store, domain);
    int result = clear(xen, domain, added, e);
    if (xc_domain_destroy(xen->control, domain) < 0 && errno != ESRCH)
        return err_sys(e, "destroy domain %u", domain);
    return result;
}

int xen_forget_domain(struct xen *xen, const struct uuid *uuid, uint32_t id, struct err *e)
{
    scoped_free char *path = xasprintf(LEDGER "/%u", id);
    scoped_free char *owner = xs_read(xen->store, XBT_NULL, path, &(unsigned){0});
    return owner && text_equal(owner, uuid_format(uuid).text) ? store_forget_domain(xen->store, id, e) : 0;
}
