/* What a driver zone prints when it has something to serve, a line for each:
 *     card MAC
 *     disk ID BYTES BLOCK-SIZE
 *     gpu
 * The zone may be hostile. */
#pragma once

#include "lib/driver-settings.h"
#include "lib/driver.h"

enum { OFFER_LINE_MAX = 256 };

struct offer {
    uint32_t number; /* of those before it */
    uint8_t mac[6];
    char id[DRIVER_DISK_ID_MAX + 1];
    uint64_t size, block_size;
};

struct offers {
    enum driver_kind kind;
    uint32_t count;
    size_t length;
    char line[OFFER_LINE_MAX];
};

/* Returns 1 if the byte completes an offer, and fails if it makes anything else. */
int offers_take(struct offers *offers, uint8_t byte, struct offer *offer, struct err *e);
