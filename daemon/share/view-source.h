/* The source of a shared volume, in the node's own mount namespace. */
#pragma once

#include "lib/base.h"
#include "proto/share.pb-c.h"

#define OPENED_KIND(name) HEDGE__SHARE__OPENED__KIND__##name

/* Returns an O_PATH descriptor of what the policy has passed, and describes it. */
int view_source_open(const Hedge__Share__Order *order, Hedge__Share__Opened *opened, struct err *e);
