/* Suspending a domain, and letting it go on. */
#include <cpuid.h>

#include "lib/text.h"
#include "tools/xen/internal.h"

#include <xenguest.h>

#define NODE "/local/domain/%u/%s"

int xen_write_node(struct xen *xen, uint32_t domain, const char *node, const char *value, struct err *e)
{
    scoped_free char *path = xasprintf(NODE, domain, node);
    return xs_write(xen->store, XBT_NULL, path, value, strlen(value))
               ? 0
               : err_sys(e, "xenstore: write %s", path);
}

struct awaited {
    struct xen *xen;
    uint32_t domain;
    const char *path;
};

static bool is_removed(const void *context)
{
    const struct awaited *awaited = context;
    scoped_free char *value = xs_read(awaited->xen->store, XBT_NULL, awaited->path, &(unsigned){0});
    return !value && errno == ENOENT;
}

int xen_await_removal(struct xen *xen, uint32_t domain, const char *node, uint64_t timeout_ms, struct err *e)
{
    scoped_free char *path = xasprintf(NODE, domain, node);
    return store_await(path, is_removed, &(struct awaited){xen, domain, path}, timeout_ms, e);
}

static bool has_shut_down(const void *context)
{
    const struct awaited *awaited = context;
    struct xen_domain domain;
    return xen_find_domain(awaited->xen, awaited->domain, &domain, &(struct err){0}) < 0 ||
           domain.state > DOMAIN_PAUSED;
}

int xen_suspend_domain(struct xen *xen, uint32_t id, uint64_t timeout_ms, uint64_t *memory, struct err *e)
{
    struct xen_domain domain;
    if (xen_write_node(xen, id, "control/shutdown", "suspend", e) < 0 ||
        store_await("@releaseDomain", has_shut_down, &(struct awaited){.xen = xen, .domain = id}, timeout_ms,
                    e) < 0 ||
        xen_find_domain(xen, id, &domain, e) < 0)
        return err_wrap(e, "wait for its kernel to suspend");
    *memory = domain.memory;
    return domain.state == DOMAIN_SUSPENDED ? 0 : err_set(e, EIO, "its kernel stopped instead of suspending");
}

int xen_rouse_domain(struct xen *xen, uint32_t id, struct err *e)
{
    struct xen_domain domain;
    if (xen_write_node(xen, id, "control/shutdown", "", e) < 0 || xen_find_domain(xen, id, &domain, e) < 0)
        return -1;
    if (domain.state == DOMAIN_SUSPENDED &&
        (xc_domain_resume(xen->control, id, 1) < 0 || !xs_resume_domain(xen->store, id)))
        return err_sys(e, "resume domain %u", id);
    return domain.state == DOMAIN_PAUSED ? xen_unpause_domain(xen, id, e) : 0;
}

int xen_describe_cpu(struct xen *xen, bool is_pvh, struct xen_cpu *cpu, struct err *e)
{
    *cpu = (struct xen_cpu){.word_count = COUNT_OF(cpu->features)};
    if (xc_get_cpu_featureset(xen->control,
                              is_pvh ? XEN_SYSCTL_cpu_featureset_hvm : XEN_SYSCTL_cpu_featureset_pv,
                              &cpu->word_count, cpu->features) < 0)
        return err_sys(e, "ask Xen about the CPU");
    uint32_t highest = 0, name[3];
    __cpuid(0, highest, name[0], name[2], name[1]);
    memcpy(cpu->vendor, name, sizeof name);
    return 0;
}

uint32_t xen_counter_khz(struct xen *xen)
{
    xc_physinfo_t info = {0};
    return xc_physinfo(xen->control, &info) < 0 ? 0 : info.cpu_khz;
}
