/* Addresses, routes, rules and neighbours, each as the netlink message that lists it. */
#pragma once

#include "lib/netlink.h"

enum record_origin {
    RECORD_LOCAL,     /* every kernel has its own, as of loopback and of its caches */
    RECORD_AUTOMATIC, /* a kernel makes it, and a plugin may have deleted it */
    RECORD_PLUGIN,
};

enum record_origin record_origin(const struct nlmsghdr *record);

/* Clears what is only state, and gives the interface with the index `from` the index `to`. */
void record_adapt(struct nlmsghdr *record, int from, int to);

/* Whether `actual` says all that `wanted` does. Both have been adapted. */
bool record_matches(const struct nlmsghdr *wanted, const struct nlmsghdr *actual);

int record_family(const struct nlmsghdr *record);
bool record_has_gateway(const struct nlmsghdr *record);

/* "the route to 10.0.0.0/8" */
struct record_name {
    char text[96];
};
struct record_name record_name(const struct nlmsghdr *record);
