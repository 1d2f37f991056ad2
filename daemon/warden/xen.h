/* The warden's attachment to Xen: the console, and the rings once the zone has announced them. */
#pragma once

#include "daemon/warden/warden.h"

struct xen;

/* Opens what needs root. All of it lasts until the process ends, or until it is no longer needed. */
struct xen *xen_open(uint32_t domain, struct err *e);

int xen_attach(struct xen *xen, struct warden *w, uint32_t console_port, struct err *e);

/* If the zone has announced its rings: attaches the link or breaks it, and seals the process either way. */
void xen_find_rings(void *xen);

/* After each turn, when the zone already has its answers to work on. */
void xen_unmask_ports(struct xen *xen);
