#include <sys/mman.h>

#include "tools/xen/internal.h"

/* Only after xenctrl.h, which has Xen's headers declare what a toolstack needs. */
#include <xenforeignmemory.h>

/* Mapping a page takes far longer than the rest of a sample. One that is kept cannot leave the domain, so
 * they stay well within MEMORY_SLACK. */
enum { PAGES_KEPT = 128 };

struct xen_sampler {
    xc_interface *control;
    xenforeignmemory_handle *foreign;
    uint32_t domain;
    /* libxenctrl would map one for each call, while the domain waits. */
    xc_hypercall_buffer_t registers;
    bool is_pvh;
    bool was_in_kernel; /* at the last sample, so it probably is again */
    uint64_t reads;
    struct kept_page {
        uint64_t frame, last_read;
        void *words;
    } pages[PAGES_KEPT];
};

void xen_sampler_close(struct xen_sampler *sampler)
{
    for (size_t i = 0; i < PAGES_KEPT; i++)
        if (sampler->pages[i].words)
            xenforeignmemory_unmap(sampler->foreign, sampler->pages[i].words, 1);
    if (sampler->registers.hbuf)
        xc__hypercall_buffer_free(sampler->control, &sampler->registers);
    xenforeignmemory_close(sampler->foreign);
    xc_interface_close(sampler->control);
    free(sampler);
}

struct xen_sampler *xen_sampler_open(uint32_t domain, struct err *e)
{
    struct xen_sampler *sampler = xcalloc(1, sizeof *sampler);
    sampler->domain = domain;
    if ((sampler->control = control_open(e)) && (sampler->foreign = xenforeignmemory_open(NULL, 0)) &&
        xc__hypercall_buffer_alloc(sampler->control, &sampler->registers, sizeof(vcpu_guest_context_any_t)))
        return sampler;
    if (sampler->control)
        err_record_errno(e, errno, "open Xen's interface to other domains' memory");
    xen_sampler_close(sampler);
    return NULL;
}

static const uint64_t *map_page(void *context, uint64_t frame)
{
    struct xen_sampler *sampler = context;
    struct kept_page *oldest = sampler->pages;
    for (struct kept_page *page = sampler->pages; page < sampler->pages + PAGES_KEPT; page++) {
        if (page->words && page->frame == frame) {
            page->last_read = ++sampler->reads;
            return page->words;
        }
        oldest = page->last_read < oldest->last_read ? page : oldest;
    }
    if (oldest->words)
        xenforeignmemory_unmap(sampler->foreign, oldest->words, 1);
    void *words =
        xenforeignmemory_map(sampler->foreign, sampler->domain, PROT_READ, 1, &(xen_pfn_t){frame}, NULL);
    *oldest = (struct kept_page){frame, words ? ++sampler->reads : 0, words};
    return words;
}

/* Xen stops the vCPU for that, but far more briefly than we can. */
static const vcpu_guest_context_x86_64_t *read_registers(struct xen_sampler *sampler, uint32_t vcpu)
{
    struct xen_domctl call = {.cmd = XEN_DOMCTL_getvcpucontext,
                              .domain = (domid_t)sampler->domain,
                              .u.vcpucontext = {vcpu, {.p = sampler->registers.hbuf}}};
    return xc_domctl(sampler->control, &call) < 0 ? NULL : sampler->registers.hbuf;
}

/* A PV kernel runs in ring 3 too. */
static bool is_in_kernel(const struct xen_sampler *sampler, const vcpu_guest_context_x86_64_t *context)
{
    return sampler->is_pvh ? !(context->user_regs.cs & 3) : context->flags & VGCF_in_kernel;
}

/* Only a stack needs a pause. A vCPU that leaves its kernel just before it shows no callers. */
static struct stack read_stack(struct xen_sampler *sampler, uint32_t vcpu, bool *is_paused)
{
    const vcpu_guest_context_x86_64_t *context = read_registers(sampler, vcpu);
    if (!context || !is_in_kernel(sampler, context))
        return (struct stack){.kind = context ? STACK_USER : STACK_IDLE};
    struct stack leaf = {.kind = STACK_KERNEL, .depth = 1, .addresses = {context->user_regs.rip}};
    if (!*is_paused) {
        *is_paused = xc_domain_pause(sampler->control, sampler->domain) == 0;
        if (!*is_paused || !read_registers(sampler, vcpu) || !is_in_kernel(sampler, context))
            return leaf;
    }
    struct guest_memory memory = {map_page, sampler, context->ctrlreg[3] >> GUEST_PAGE_SHIFT};
    return stack_walk(&memory, context->user_regs.rip, context->user_regs.rbp);
}

/* Finding out costs the domain nothing, so one that is idle is never paused. */
static int find_busy(struct xen_sampler *sampler, cpu_set_t *busy, uint32_t *online, struct err *e)
{
    xc_domaininfo_t domain;
    if (xc_domain_getinfolist(sampler->control, sampler->domain, 1, &domain) != 1 ||
        domain.domain != sampler->domain || domain.flags & XEN_DOMINF_dying)
        return err_set(e, ESRCH, "domain %u has gone", sampler->domain);
    sampler->is_pvh = domain.flags & XEN_DOMINF_hvm_guest;
    *online = domain.nr_online_vcpus;
    uint32_t unseen = domain.flags & XEN_DOMINF_blocked ? 0 : *online;
    for (uint32_t vcpu = 0; unseen && vcpu <= domain.max_vcpu_id; vcpu++) {
        xc_vcpuinfo_t info;
        if (xc_vcpu_getinfo(sampler->control, sampler->domain, vcpu, &info) < 0 || !info.online)
            continue;
        unseen--;
        if (!info.blocked)
            CPU_SET(vcpu, busy);
    }
    return 0;
}

int xen_sample(struct xen_sampler *sampler, void (*take)(void *context, const struct stack *stack),
               void *context, struct err *e)
{
    cpu_set_t busy = {0};
    uint32_t online = 0;
    if (find_busy(sampler, &busy, &online, e) < 0)
        return -1;
    uint32_t unread = (uint32_t)CPU_COUNT(&busy);
    for (uint32_t idle = unread; idle < online; idle++)
        take(context, &(struct stack){.kind = STACK_IDLE});
    bool is_paused =
        unread && sampler->was_in_kernel && xc_domain_pause(sampler->control, sampler->domain) == 0;
    sampler->was_in_kernel = false;
    for (uint32_t vcpu = 0; unread; vcpu++) {
        if (!CPU_ISSET(vcpu, &busy))
            continue;
        unread--;
        struct stack stack = read_stack(sampler, vcpu, &is_paused);
        sampler->was_in_kernel |= stack.kind == STACK_KERNEL;
        take(context, &stack);
    }
    /* It fails only if somebody else has done it. */
    if (is_paused)
        xc_domain_unpause(sampler->control, sampler->domain);
    return 0;
}
