/* What zoned and zone-net both read from a zone's network settings. */
#pragma once

#include "lib/rule.h"
#include "lib/text.h"
#include "proto/zones.pb-c.h"

/* Of the limits of the node and the zone, where 0 is none. */
static inline uint64_t narrower_limit(uint64_t a, uint64_t b)
{
    return a && b ? MIN(a, b) : MAX(a, b);
}

/* 0 for a setting that is absent. */
static inline uint64_t bandwidth_of(const char *checked_quantity)
{
    uint64_t bits = 0;
    struct err ignored;
    return checked_quantity && bandwidth_parse(checked_quantity, &bits, &ignored) == 0 ? bits : 0;
}

/* NULL if there is none, or no network. */
static inline char *cni_argument(const Hedge__V1__Network *network, const char *name)
{
    for (size_t i = 0; network && i < network->n_cni_args; i++)
        if (text_equal(network->cni_args[i]->name, name))
            return network->cni_args[i]->value;
    return NULL;
}

static inline bool pod_name_is_valid(const char *name)
{
    return *name && strlen(name) <= 253 && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789.-")];
}
