/* The options by which `run` and `policy` give a zone's network policy. */
#pragma once

#include "lib/base.h"
#include "proto/zones.pb-c.h"

/* What the options have said. A limit that was given as "none" is 0, with its flag set. */
struct given_policy {
    Hedge__V1__Policy policy;
    struct given_limit {
        bool is_given;
        uint64_t value;
    } egress_bandwidth, ingress_bandwidth, packet_rate;
};

#define GIVEN_POLICY_INIT \
    { \
        .policy = HEDGE__V1__POLICY__INIT \
    }

int option_allow(const char *text, void *policy, struct err *e);
int option_deny(const char *text, void *policy, struct err *e);
int option_allow_from(const char *text, void *policy, struct err *e);
int option_deny_from(const char *text, void *policy, struct err *e);
int option_bandwidth(const char *text, void *given_limit, struct err *e);
int option_packet_rate(const char *text, void *given_limit, struct err *e);

#define POLICY_OPTIONS(given) \
    {0, \
     "allow", \
     "HOST[:PORT][/udp]", \
     option_allow, \
     &(given).policy, \
     "let it reach only what these rules name"}, \
        {0,           "deny",          "HOST[:PORT][/udp]", \
         option_deny, &(given).policy, "keep it from this, whatever else allows it"}, \
        {0, "allow-from", "RANGE[:PORT]", option_allow_from, &(given).policy, "let only these reach it"}, \
        {0, "deny-from", "RANGE[:PORT]", option_deny_from, &(given).policy, "keep these from reaching it"}, \
        {0, \
         "egress-bandwidth", \
         "BITS", \
         option_bandwidth, \
         &(given).egress_bandwidth, \
         "the most that it may send in a second, such as 10M"}, \
        {0, "ingress-bandwidth", "BITS", option_bandwidth, &(given).ingress_bandwidth, "and receive"}, \
    { \
        0, "packet-rate", "NUMBER", option_packet_rate, &(given).packet_rate, \
            "the most packets in a second, in each direction" \
    }

bool policy_is_given(const struct given_policy *given);

/* `former`, with each list and limit that was given in place of its own. It points into both. */
Hedge__V1__Policy policy_changed(const Hedge__V1__Policy *former, const struct given_policy *given);
