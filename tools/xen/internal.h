/* Shared by the toolstack's files. */
#pragma once

#include <xenctrl.h>
#include <xenstore.h>

#include "tools/xen/xen.h"

struct xen {
    xc_interface *control;
    struct xs_handle *store, *watcher;
    const char *copier_path;
};

/* libxenctrl keeps its last error in the handle, so whoever wants that error opens a handle of their own. */
xc_interface *control_open(struct err *e);

enum { EVENT_PORTS_MAX = 1023, GRANT_FRAMES_MAX = 64 };

/* Above its memory, a domain may hold this much for Xen's own pages. */
#define MEMORY_SLACK MIB

/* Makes a new domain prefer a NUMA node. */
int node_prefer(struct xen *xen, uint32_t domain, uint32_t vcpus, uint32_t node, struct err *e);

/* xenstore writes that stop at the first failure, so that a list of them needs one check. */
struct store_writer {
    struct xs_handle *store;
    xs_transaction_t transaction;
    char directory[96];
    int result;
    struct err *e;
};

/* Makes the directory that later keys are relative to. They inherit its owner and reader. */
printf_like(4) void store_enter(struct store_writer *writer, uint32_t owner, uint32_t reader,
                                const char *format, ...);
printf_like(3) void store_put(struct store_writer *writer, const char *key, const char *format, ...);

/* One device of `domain`, which `backend` serves. */
struct store_device {
    const char *kind; /* "vbd", "vif" or "pci" */
    uint32_t domain, backend, number;
};

/* Each writes what every device has at that end, and leaves the writer there. The front end comes first. */
void store_enter_front(struct store_writer *writer, const struct store_device *device);
void store_enter_back(struct store_writer *writer, const struct store_device *device);

/* The caller frees it. NULL if there is none. */
char *store_read_back(struct xs_handle *store, const struct store_device *device, const char *key);
bool store_is_connected(struct xs_handle *store, const struct store_device *device);

/* Applies all that `fill` writes at once. */
int store_transact(struct xs_handle *store, void (*fill)(struct store_writer *writer, const void *context),
                   const void *context, struct err *e);

/* Slow. Asks `is_so` whenever that path, or one below it, has changed. */
int store_await(const char *path, bool (*is_so)(const void *context), const void *context,
                uint64_t timeout_ms, struct err *e);

int store_introduce(struct xs_handle *store, uint32_t domain, uint64_t frame, uint32_t port, struct err *e);

/* A missing path is no failure. */
printf_like(3) int store_remove(struct xs_handle *store, struct err *e, const char *format, ...);

/* Our own list of what we put in xenstore, where neither the guest nor another toolstack changes it:
 * LEDGER/DOMAIN holds the domain's UUID, and has a key below it for each domain that serves it devices. */
#define LEDGER "/hedge"

/* Removes the domain's directory, and its devices from their back ends. The second also strikes it off the
 * list. */
int store_clear_domain(struct xs_handle *store, uint32_t domain, struct err *e);
int store_forget_domain(struct xs_handle *store, uint32_t domain, struct err *e);

/* Keeps a PV domain's memory clear of the addresses at which the machine has its devices. */
int pci_leave_room(xc_interface *control, uint32_t domain, uint64_t memory, struct err *e);

uint32_t disk_number(uint32_t index);

/* Fills in what the domain has at that index from that back end. */
bool disk_look_up(struct xs_handle *store, uint32_t domain, struct xen_disk *disk);

/* Around the removal of a paused or dead domain's xenstore entries. */
int disks_wait_idle(struct xs_handle *store, uint32_t domain, uint32_t *added, struct err *e);
int disks_wait_released(uint32_t domain, uint32_t added, struct err *e);
