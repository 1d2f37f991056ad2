/* Hedge's two nftables tables. Each is made whole or not at all, in the calling process's namespace. */
#pragma once

#include "lib/base.h"

/* Every frame that either interface receives is sent by the other. This comes after any tc program, whatever
 * its verdict short of a drop, and needs no qdisc. */
int nftables_cross_connect(const char *a, int a_index, const char *b, int b_index, struct err *e);

/* In place of that: the namespace's own stack gets the questions for its MAC address, and nothing else. */
int nftables_admit_only_neighbours(const char *name, struct err *e);

/* What leaves the IPv4 /16 with this prefix, other than by its bridge, gets the node's address. */
int nftables_masquerade(const uint8_t prefix[2], const char *bridge, struct err *e);
