/* The toolstack. It knows domains and their devices, not containers. Any thread may call it; the calls
 * that say so can take seconds, and belong off the event loop. */
#pragma once

#include <sys/types.h>

#include "lib/cpu-list.h"
#include "lib/uuid.h"
#include "tools/xen/stack.h"

struct xen;

/* Fails with the reason if this is not the control domain of a Xen machine. */
struct xen *xen_open(struct err *e);

/* zone-memory, which saves, sends, fills and dumps domains. */
void xen_use_copier(struct xen *xen, const char *path);

struct xen_host {
    uint32_t cpus;
    uint64_t total_memory, free_memory;
};
int xen_host_info(struct xen *xen, struct xen_host *host, struct err *e);

/* Fails with the reason if this machine cannot run PVH domains. */
int xen_check_pvh(struct xen *xen, struct err *e);

struct xen_version {
    char text[48];
};
struct xen_version xen_version(struct xen *xen);

/* Reads Xen's own log from `position` on, or from what it still has. `size` is the room, and then the count.
 */
int xen_read_log(struct xen *xen, char *text, uint32_t *size, uint32_t *position, struct err *e);

enum { XEN_NODES_MAX = 64, XEN_ANY_NODE = XEN_NODES_MAX };

struct xen_topology {
    cpu_set_t online;
    uint32_t cpu_end;           /* past the last online CPU */
    uint16_t core[CPU_SETSIZE]; /* the first of a CPU's SMT siblings */
    uint8_t node[CPU_SETSIZE];
    uint32_t node_count;
    uint64_t free_memory[XEN_NODES_MAX];
};
int xen_read_topology(struct xen *xen, struct xen_topology *topology, struct err *e);

static inline cpu_set_t xen_cpus_of_node(const struct xen_topology *topology, uint32_t node)
{
    cpu_set_t cpus = topology->online;
    for (uint32_t cpu = 0; cpu < topology->cpu_end; cpu++)
        if (topology->node[cpu] != node)
            CPU_CLR(cpu, &cpus);
    return cpus;
}

enum xen_domain_state {
    DOMAIN_RUNNING,
    DOMAIN_PAUSED,
    DOMAIN_SUSPENDED,
    DOMAIN_POWERED_OFF,
    DOMAIN_CRASHED,
    DOMAIN_DYING
};

struct xen_domain {
    uint32_t id;
    struct uuid uuid;
    enum xen_domain_state state;
    bool idle;      /* every vCPU waits for an event, so none is waiting for a CPU */
    uint32_t vcpus; /* online */
    uint64_t memory, allowed_memory, cpu_ns;
};

struct xen_domains {
    struct xen_domain *items; /* the caller frees it */
    size_t count;
};
int xen_list_domains(struct xen *xen, struct xen_domains *domains, struct err *e);

int xen_find_domain(struct xen *xen, uint32_t id, struct xen_domain *domain, struct err *e);

/* Ids are used again, so a domain is looked up by its UUID. */
const struct xen_domain *xen_domains_find(const struct xen_domains *domains, const struct uuid *uuid);

/* A descriptor that turns readable when some domain has stopped. Clear it, then list the domains. */
int xen_watch_stops(struct xen *xen, struct err *e);
void xen_clear_stops(struct xen *xen);

struct xen_domain_spec {
    struct uuid uuid;
    uint64_t memory;
    uint64_t
        address_space; /* if larger: it can grow to this without plugging memory, and pays for that at boot */
    uint64_t paging_memory; /* if larger than what follows from `memory` */
    bool is_pvh, has_pci_devices;
    uint32_t vcpus;
    uint32_t node;           /* whose CPUs and memory it prefers, or XEN_ANY_NODE */
    const char *kernel_path; /* an uncompressed ELF */
    const void *initrd;
    size_t initrd_size;
    const char *command_line;
};

struct xen_built_domain {
    uint32_t id;
    uint32_t console_port, store_port;
};

/* Slow. Builds a paused domain, which may write below `data` and `control` in its xenstore directory.
 * After a failure, xen_destroy_domain removes what was made. */
int xen_build_domain(struct xen *xen, const struct xen_domain_spec *spec, struct xen_built_domain *built,
                     struct err *e);
int xen_pause_domain(struct xen *xen, uint32_t domain, struct err *e);
int xen_unpause_domain(struct xen *xen, uint32_t domain, struct err *e);

/* The nodes are named from the domain's own directory. The second is slow. */
int xen_write_node(struct xen *xen, uint32_t domain, const char *node, const char *value, struct err *e);
int xen_await_removal(struct xen *xen, uint32_t domain, const char *node, uint64_t timeout_ms, struct err *e);

/* Slow. Asks its kernel to suspend, waits for that, and says how much memory it then holds. */
int xen_suspend_domain(struct xen *xen, uint32_t id, uint64_t timeout_ms, uint64_t *memory, struct err *e);

/* What Xen keeps for the page tables of a PVH domain. 0 for another. */
uint64_t xen_paging_memory(struct xen *xen, uint32_t domain);

/* Slow. Writes a suspended domain to a file, compressed. */
int xen_save_domain(struct xen *xen, uint32_t domain, uint64_t memory, int file, struct err *e);
unsigned xen_stream_limit_s(uint64_t memory); /* how long that may take */

/* Slow. Writes a running domain to a socket, in rounds that each repeat what it has changed since. */
struct xen_sender {
    void *context;
    void (*progress)(void *context, uint64_t done, uint64_t total); /* of this round */
    int (*after_round)(void *context, uint64_t bytes,
                       struct err *e); /* returns 1 if the next is to be the last */
    int (*suspend)(void *context, struct err *e);
    int (*meanwhile)(void *context, struct err *e); /* during the last round */
    unsigned limit_s;
};
int xen_send_domain(struct xen *xen, uint32_t domain, int socket, const struct xen_sender *sender,
                    struct err *e);

/* After a process has ended in the middle of that. */
void xen_stop_tracking(struct xen *xen, uint32_t domain);

/* Slow. The first and either other are as xen_build_domain, with a saved or sent domain for a kernel. Devices
 * can be offered after the first. */
int xen_prepare_domain(struct xen *xen, const struct xen_domain_spec *spec, struct xen_built_domain *built,
                       struct err *e);
typedef int xen_meanwhile(const void *context, uint32_t domain, struct err *e);
int xen_restore_domain(struct xen *xen, const struct xen_built_domain *built, int file, unsigned limit_s,
                       xen_meanwhile *meanwhile, const void *context, struct err *e);
int xen_receive_domain(struct xen *xen, const struct xen_built_domain *built, int socket, unsigned limit_s,
                       struct err *e);

/* Lets it go on, whether it is paused, suspended or only asked to suspend. */
int xen_rouse_domain(struct xen *xen, uint32_t id, struct err *e);

/* As a domain sees it. */
struct xen_cpu {
    char vendor[13];
    uint32_t features[64], word_count;
};
int xen_describe_cpu(struct xen *xen, bool is_pvh, struct xen_cpu *cpu, struct err *e);

/* The rate of the time-stamp counter, or 0 if Xen does not say. */
uint32_t xen_counter_khz(struct xen *xen);

/* Slow. Hands `write` a core dump of a paused domain, piece by piece, in the ELF format of `xl dump-core`. */
typedef int xen_dump_writer(void *context, const void *data, size_t size, struct err *e);
int xen_dump_domain(struct xen *xen, uint32_t domain, xen_dump_writer *write, void *context, struct err *e);

/* Looks at what a domain's vCPUs are doing. It keeps some of its pages, so the domain does not go until it
 * is closed. */
struct xen_sampler;
struct xen_sampler *xen_sampler_open(uint32_t domain, struct err *e);
void xen_sampler_close(struct xen_sampler *sampler);

/* Calls `take` for each vCPU that is online. The domain may be paused meanwhile. */
int xen_sample(struct xen_sampler *sampler, void (*take)(void *context, const struct stack *stack),
               void *context, struct err *e);

/* Xen gives the domain no more than `allowed`, but takes nothing away. Its balloon is told `target`. */
int xen_allow_memory(struct xen *xen, uint32_t domain, uint64_t allowed, uint64_t target, struct err *e);

/* The weight counts for each busy vCPU. The cap is in hundredths of one CPU's time, and 0 is none. */
enum { XEN_USUAL_WEIGHT = 256 };
int xen_schedule_domain(struct xen *xen, uint32_t domain, uint16_t weight, uint16_t cap, struct err *e);

/* Whether Xen has hypervisor/patches, which the next two need. */
bool xen_has_claims(struct xen *xen);

/* Makes these CPUs the domain's alone, in place of those that it had. */
int xen_claim_cpus(struct xen *xen, uint32_t domain, const cpu_set_t *cpus, struct err *e);
int xen_read_claim(struct xen *xen, uint32_t domain, cpu_set_t *cpus, struct err *e);

/* Plain hard affinity, for each of its `vcpus`. */
int xen_confine_domain(struct xen *xen, uint32_t domain, uint32_t vcpus, const cpu_set_t *cpus,
                       struct err *e);

/* Which of its quotas a domain has used up. A grant table never shrinks, so that one stays full. */
struct xen_full_quotas {
    bool event_channels, grants, store_nodes, store_watches;
};
struct xen_full_quotas xen_find_full_quotas(struct xen *xen, uint32_t domain);

enum { XEN_DISKS_MAX = 16 };

struct xen_disk {
    uint32_t backend; /* the domain that serves it */
    dev_t device;     /* in that domain */
    uint32_t index;   /* 0 is xvda */
    bool writable;
};

/* Offers the disk without waiting for the domain to connect to it. */
int xen_attach_disk(struct xen *xen, uint32_t domain, const struct xen_disk *disk, struct err *e);

/* Likewise for a device that may hang, unless the domain has it. It takes the first free index from
 * XEN_FIRST_ADDED_DISK on, and says which device that is in the domain. */
enum { XEN_FIRST_ADDED_DISK = 2 };
int xen_add_disk(struct xen *xen, uint32_t domain, struct xen_disk disk, dev_t *inside, struct err *e);

/* Fills in the rest, if the domain has a disk of that index from that back end. */
bool xen_look_up_disk(struct xen *xen, uint32_t domain, struct xen_disk *disk);

/* Slow. Waits until the added ones have no request under way. */
int xen_await_idle_disks(struct xen *xen, uint32_t domain, struct err *e);

/* The devices that this domain serves to that one. */
size_t xen_list_disks(struct xen *xen, uint32_t domain, dev_t devices[XEN_DISKS_MAX]);
size_t xen_count_connected_disks(struct xen *xen, uint32_t domain, size_t among);

/* Slow. Gives the id of each kernel thread that serves one. */
typedef int xen_thread_visitor(void *context, const char *thread, struct err *e);
int xen_visit_disk_threads(uint32_t domain, xen_thread_visitor *visit, void *context, struct err *e);

/* `fd` turns readable when one of those has been offered, connected or disconnected. The second then names
 * the domain of each such change in turn, and at last 0. */
struct xen_disk_watch *xen_watch_disks(int *fd, struct err *e);
uint32_t xen_next_disk_change(struct xen_disk_watch *watch);

/* Adds the domain's own ends of its first `count` disks, or with 0 takes them all away. */
void xen_watch_front_ends(struct xen_disk_watch *watch, uint32_t domain, uint32_t count);

/* Adds what this domain's back ends have read and written for that one. */
void xen_count_disk_traffic(uint32_t domain, uint64_t *read_bytes, uint64_t *written_bytes);

/* Slow. Offers the domain its network card, and waits for this domain's back end to take the offer up.
 * Without a `mac`, the domain is to set one itself. */
int xen_attach_interface(struct xen *xen, uint32_t domain, const char *mac, struct err *e);

/* The back end takes no more than this from the domain, which then has to wait. 0 is no limit. */
int xen_throttle_interface(struct xen *xen, uint32_t domain, uint64_t bytes_per_second, struct err *e);

/* Whether the domain has connected to that card, and to this many disks from xvda on. */
bool xen_are_devices_connected(struct xen *xen, uint32_t domain, uint32_t disks);

/* Slow. For the disks alone. */
int xen_await_disks(struct xen *xen, uint32_t domain, uint32_t disks, uint64_t timeout_ms, struct err *e);

/* What the card's other end is called in this domain. It appears down. */
struct xen_interface_name {
    char text[16];
};
struct xen_interface_name xen_interface_name(uint32_t domain);

/* Slow. Removes the domain, its devices and its xenstore entries, whichever of them exist. While an
 * added disk hangs, it fails and leaves the domain paused. `id` gets the id that it had, or 0. */
int xen_destroy_domain(struct xen *xen, const struct uuid *uuid, uint32_t *id, struct err *e);

/* Follows that, once the back ends have let go of the disks. One that was still connecting has brought its
 * xenstore directory back, by writing to it. */
int xen_forget_domain(struct xen *xen, const struct uuid *uuid, uint32_t id, struct err *e);
