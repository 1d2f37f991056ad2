/* The zone's attachment to Xen. Needs /dev/xen/gntalloc, /dev/xen/evtchn and /dev/xen/xenbus. */
#pragma once

#include "idm/idm.h"

struct idm_zone_end;

/* Shares the rings with the root zone, attaches `link` to them and announces them in xenstore. It does not
 * wait for a warden. Descriptors are close-on-exec, and children do not inherit the rings. */
struct idm_zone_end *idm_zone_end_open(struct idm *link, struct err *e);

/* When this descriptor is readable, call idm_zone_end_clear and then idm_pump. */
int idm_zone_end_fd(const struct idm_zone_end *end);
void idm_zone_end_clear(struct idm_zone_end *end);

/* The link must not be pumped until it is attached again. Accepts NULL. */
void idm_zone_end_close(struct idm_zone_end *end);

/* Grants new pages to the root zone. They are mapped from the start of the returned descriptor, and last as
 * long as it or a mapping does. */
int zone_end_grant(uint32_t *grants, uint32_t count, struct err *e);

/* Returns the event channel device, opened with `flags`, with a new port for the root zone to bind. */
int zone_end_open_port(int flags, uint32_t *port, struct err *e);
void zone_end_notify(int events, uint32_t port);
