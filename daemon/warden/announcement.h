/* What a zone writes to xenstore, and into its header page, to offer its rings. */
#pragma once

#include "idm/wire.h"

struct announcement {
    uint32_t header_grant, port;
};

int announcement_parse(const char *untrusted_text, size_t size, struct announcement *announcement,
                       struct err *e);

/* Copies the grant references of the rings out of the header. Xen checks them when they are mapped. */
int announcement_read_grants(const struct idm_header *header, uint32_t grants[IDM_RING_PAGES], struct err *e);
