/* Turns a policy into the map that the filter searches. */
#pragma once

#include "network/filter/policy.h"

/* Returns its descriptor. */
int trie_make(const struct policy *policy, struct err *e);
