#pragma once

#include "lib/base.h"

struct uuid {
    uint8_t bytes[16];
};

struct uuid_text {
    char text[37];
};

struct uuid uuid_random(void);
struct uuid_text uuid_format(const struct uuid *uuid);

/* Accepts only what uuid_format gives. */
bool uuid_read(const char *text, struct uuid *uuid);
