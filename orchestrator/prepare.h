/* What a node needs at each boot, before any daemon starts. */
#pragma once

#include "lib/base.h"

int prepare_node(struct err *e);
