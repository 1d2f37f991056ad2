/* Suspending a domain, saving it, and letting it go on. build.c restores one. */
#include <cpuid.h>
#include <signal.h>
#include <sys/resource.h>

#include "lib/apart.h"
#include "lib/text.h"
#include "lib/units.h"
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

static int is_suspended_already(void *unused)
{
    (void)unused;
    return 1;
}

unsigned xen_stream_limit_s(uint64_t memory)
{
    return 60 + (unsigned)(memory / (4 * MIB));
}

int stream_has_no_qemu(uint32_t domain, unsigned enable, void *unused)
{
    (void)domain, (void)enable, (void)unused;
    return 0;
}

int stream_error(xc_interface *control, struct err *e)
{
    int code = errno ?: EIO;
    const xc_error *last = xc_get_last_error(control);
    return code == ENOSPC || last->code == XC_ERROR_NONE
               ? err_code(e, code, "copy its memory")
               : err_set(e, code, "copy its memory: %s", last->message);
}

struct saving {
    uint32_t domain;
    uint64_t memory;
};

/* Its kernel says how many pages it has, and could name each of them again and again. */
static int save(void *context, int fd, struct err *e)
{
    const struct saving *saving = context;
    uint64_t most = saving->memory + saving->memory / 8 + 64 * MIB;
    if (signal(SIGXFSZ, SIG_IGN) == SIG_ERR || setrlimit(RLIMIT_FSIZE, &(struct rlimit){most, most}) < 0)
        return err_sys(e, "limit the size of its file");
    struct save_callbacks callbacks = {.suspend = is_suspended_already,
                                       .switch_qemu_logdirty = stream_has_no_qemu};
    xc_interface *control = control_open(e);
    if (!control)
        return -1;
    return xc_domain_save(control, fd, saving->domain, 0, &callbacks, XC_STREAM_PLAIN, -1) == 0
               ? 0
               : stream_error(control, e);
}

int xen_save_domain(uint32_t domain, uint64_t memory, int file, struct err *e)
{
    return run_apart(&(struct apart){"the saving of its memory", save, &(struct saving){domain, memory}, 0,
                                     file, xen_stream_limit_s(memory)},
                     e);
}

int xen_describe_cpu(struct xen *xen, bool is_pvh, struct xen_cpu *cpu, struct err *e)
{
    xc_physinfo_t info = {0};
    *cpu = (struct xen_cpu){.word_count = COUNT_OF(cpu->features)};
    if (xc_physinfo(xen->control, &info) < 0 ||
        xc_get_cpu_featureset(xen->control,
                              is_pvh ? XEN_SYSCTL_cpu_featureset_hvm : XEN_SYSCTL_cpu_featureset_pv,
                              &cpu->word_count, cpu->features) < 0)
        return err_sys(e, "ask Xen about the CPU");
    uint32_t highest = 0, name[3];
    __cpuid(0, highest, name[0], name[2], name[1]);
    memcpy(cpu->vendor, name, sizeof name);
    cpu->counter_khz = info.cpu_khz;
    return 0;
}
