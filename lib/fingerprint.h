/* FNV-1a, to notice that something has changed. It does not withstand an adversary. */
#pragma once

#include "lib/base.h"

#define FINGERPRINT_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t fingerprint_add(uint64_t fingerprint, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        fingerprint = (fingerprint ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
    return fingerprint;
}
