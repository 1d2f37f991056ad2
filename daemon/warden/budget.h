/* Keeps something that a zone does to a rate, and counts how often it had to. */
#pragma once

#include "lib/base.h"

struct budget {
    uint64_t paid_until, refusals;
};

/* The price is the share of a second that this much takes at the rate. Up to `credit_ns` may be owed. */
static inline bool budget_pay(struct budget *budget, uint64_t now, uint64_t price_ns, uint64_t credit_ns)
{
    uint64_t until = MAX(budget->paid_until, now) + price_ns;
    if (until > now + credit_ns) {
        budget->refusals++;
        return false;
    }
    budget->paid_until = until;
    return true;
}
