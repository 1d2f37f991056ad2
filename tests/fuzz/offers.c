/* What a driver zone prints. */
#include "orchestrator/drivers/offers.h"

#include "tests/fuzz/fuzz.h"

static bool takes_all(struct input input, enum driver_kind kind)
{
    struct offers offers = {.kind = kind};
    for (size_t i = 0; i < input.size; i++) {
        struct offer offer;
        struct err e;
        int taken = offers_take(&offers, input.data[i], &offer, &e);
        if (taken < 0)
            return false;
        require(!taken || kind != DRIVER_OF_STORAGE ||
                (driver_is_disk_id(offer.id) && offer.number < DRIVER_DISKS_MAX));
    }
    return true;
}

bool fuzz(struct input input)
{
    return takes_all(input, DRIVER_OF_NETWORK) || takes_all(input, DRIVER_OF_STORAGE) ||
           takes_all(input, DRIVER_OF_GPU);
}
