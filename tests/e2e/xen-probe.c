/* Asks Xen itself, from the root zone.
 *   xen-probe domains            for each: its id, memory, allowed memory, online vCPUs and CPU time
 *   xen-probe time CPU DOMAIN MS what that CPU ran in that time, and what the domain did, in ms
 *   xen-probe claim DOMAIN LIST  sets a claim, "" for none, and prints what it came to
 *   xen-probe churn COUNT        claims CPU 1 for a domain and releases it, that often, whichever there are
 *   xen-probe allow DOMAIN MIB   lets a domain hold that much
 *   xen-probe leave MIB          sets aside all but that much of Xen's free memory, until its input ends
 *   xen-probe search TEXT        takes Xen's free memory as a new zone would, and counts the pages that begin
 * so */
#include <stdio.h>
#include <sys/mman.h>

#include "lib/text.h"
#include "lib/units.h"
#include "tools/xen/internal.h"

#include <xenforeignmemory.h> /* needs what xenctrl.h defines */

static struct xen *xen;
static struct err e;

static uint32_t number(const char *text)
{
    return (uint32_t)strtoul(text, NULL, 10);
}

static int show_domains(void)
{
    struct xen_domains domains;
    if (xen_list_domains(xen, &domains, &e) < 0)
        return -1;
    for (const struct xen_domain *one = domains.items; one < domains.items + domains.count; one++)
        printf("%u %ju %ju %u %ju\n", one->id, (uintmax_t)one->memory, (uintmax_t)one->allowed_memory,
               one->vcpus, (uintmax_t)one->cpu_ns);
    free(domains.items);
    return 0;
}

/* While the domain is paused, its CPU is idle, so the readings need not be taken at one instant. */
static int read_times(uint32_t cpu, uint32_t domain, uint64_t *idle_ns, uint64_t *domain_ns, uint64_t *now)
{
    static xc_cpuinfo_t cpus[CPU_SETSIZE];
    xc_domaininfo_t info;
    int count = 0;
    if (xen_pause_domain(xen, domain, &e) < 0)
        return -1;
    /* Or the clock and the idle time would be of different moments. */
    for (uint64_t before = 0, tries = 0; tries == 0 || (*now - before > NS_PER_MS && tries < 1000); tries++) {
        before = monotonic_ns();
        if (xc_getcpuinfo(xen->control, (int)cpu + 1, cpus, &count) < 0)
            return err_sys(&e, "read the idle time");
        *now = monotonic_ns();
    }
    if (xc_domain_getinfolist(xen->control, domain, 1, &info) != 1)
        return err_sys(&e, "read the domain's time");
    *idle_ns = cpus[cpu].idletime;
    *domain_ns = info.cpu_time;
    return xen_unpause_domain(xen, domain, &e);
}

static int show_time(uint32_t cpu, uint32_t domain, uint32_t milliseconds)
{
    uint64_t idle[2] = {0}, own[2] = {0}, at[2] = {0};
    if (read_times(cpu, domain, &idle[0], &own[0], &at[0]) < 0 || usleep(milliseconds * 1000) < 0 ||
        read_times(cpu, domain, &idle[1], &own[1], &at[1]) < 0)
        return -1;
    int64_t busy = (int64_t)(at[1] - at[0]) - (int64_t)(idle[1] - idle[0]);
    printf("%jd %ju\n", (intmax_t)(busy / (int64_t)NS_PER_MS), (uintmax_t)((own[1] - own[0]) / NS_PER_MS));
    return 0;
}

static int claim(uint32_t domain, const char *list)
{
    cpu_set_t cpus = {0};
    if ((*list && cpu_list_parse(list, &cpus, &e) < 0) || xen_claim_cpus(xen, domain, &cpus, &e) < 0 ||
        xen_read_claim(xen, domain, &cpus, &e) < 0)
        return -1;
    scoped_free char *result = cpu_list_format(&cpus);
    return puts(result);
}

static int churn(uint32_t count)
{
    cpu_set_t one = {0}, none = {0};
    CPU_SET(1, &one);
    for (uint32_t done = 0, turn = 0; done < count; turn++) {
        struct xen_domains domains;
        if (xen_list_domains(xen, &domains, &e) < 0)
            return -1;
        uint32_t domain = domains.items[turn % domains.count].id;
        free(domains.items);
        if (xen_claim_cpus(xen, domain, &one, &e) == 0) {
            usleep(turn % 7 * 5000);
            done++;
            if (xen_claim_cpus(xen, domain, &none, &e) < 0 && e.code != ESRCH)
                return -1;
        } else if (e.code != ESRCH && e.code != EINVAL && !(domain == 0 && e.code == EPERM)) {
            return -1;
        }
    }
    return 0;
}

static void domain_destroy(const uint32_t *domain)
{
    if (*domain)
        xc_domain_destroy(xen->control, *domain);
}

static int create_boundless_domain(uint32_t *domain, struct xen_host *host)
{
    struct xen_domctl_createdomain config = {.max_vcpus = 1,
                                             .max_evtchn_port = 1,
                                             .max_grant_frames = 1,
                                             .grant_opts = XEN_DOMCTL_GRANT_version(1)};
    if (xc_domain_create(xen->control, domain, &config) < 0)
        return err_sys(&e, "create a domain");
    if (xen_host_info(xen, host, &e) < 0)
        return -1;
    return xc_domain_setmaxmem(xen->control, *domain, host->total_memory / KIB) < 0
               ? err_sys(&e, "lift the domain's limit")
               : 0;
}

static int leave(uint64_t bytes)
{
    struct xen_host host;
    scoped(domain_destroy) uint32_t domain = 0;
    if (create_boundless_domain(&domain, &host) < 0)
        return -1;
    if (xc_domain_claim_pages(xen->control, domain, (host.free_memory - bytes) / XC_PAGE_SIZE) < 0)
        return err_sys(&e, "set memory aside");
    if (puts("set aside") >= 0 && fflush(stdout) == 0)
        getchar();
    return 0;
}

static int search(const char *text)
{
    enum { BATCH = 1024 };
    struct xen_host host;
    scoped(domain_destroy) uint32_t domain = 0;
    if (create_boundless_domain(&domain, &host) < 0)
        return -1;
    xenforeignmemory_handle *mapper = xenforeignmemory_open(NULL, 0);
    uint64_t found = 0, searched = 0;
    for (xen_pfn_t frames[BATCH];; searched += BATCH) {
        for (size_t i = 0; i < BATCH; i++)
            frames[i] = searched + i;
        if (xc_domain_populate_physmap(xen->control, domain, BATCH, 0, 0, frames) != BATCH)
            break;
        char *pages = mapper ? xenforeignmemory_map(mapper, domain, PROT_READ, BATCH, frames, NULL) : NULL;
        if (!pages)
            return err_sys(&e, "map the domain's pages");
        for (size_t i = 0; i < BATCH; i++)
            found += memcmp(pages + i * XC_PAGE_SIZE, text, strlen(text)) == 0;
        xenforeignmemory_unmap(mapper, pages, BATCH);
    }
    return printf("%ju of %ju\n", (uintmax_t)found, (uintmax_t)searched);
}

static int run(int count, char **words)
{
    if (count == 1 && text_equal(words[0], "domains"))
        return show_domains();
    if (count == 4 && text_equal(words[0], "time"))
        return show_time(number(words[1]), number(words[2]), number(words[3]));
    if (count == 3 && text_equal(words[0], "claim"))
        return claim(number(words[1]), words[2]);
    if (count == 2 && text_equal(words[0], "churn"))
        return churn(number(words[1]));
    if (count == 3 && text_equal(words[0], "allow"))
        return xen_allow_memory(xen, number(words[1]), number(words[2]) * MIB, number(words[2]) * MIB, &e);
    if (count == 2 && text_equal(words[0], "leave"))
        return leave(number(words[1]) * MIB);
    if (count == 2 && text_equal(words[0], "search"))
        return search(words[1]);
    return err_set(&e, EINVAL, "unknown command");
}

int main(int argc, char **argv)
{
    if ((xen = xen_open(&e)) && run(argc - 1, argv + 1) >= 0)
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", e.text);
    return EXIT_FAILURE;
}
