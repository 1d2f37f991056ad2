/* What a zone or a container can be called. */
#pragma once

#include "lib/base.h"

enum { NAME_SIZE_MAX = 63 };

int name_check(const char *name, struct err *e);
