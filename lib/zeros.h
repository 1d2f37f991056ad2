#pragma once

#include <string.h>

#include "lib/base.h"

static inline bool bytes_are_zeros(const uint8_t *data, size_t size)
{
    return !size || (data[0] == 0 && memcmp(data, data + 1, size - 1) == 0);
}
