#include "orchestrator/drivers/offers.h"

#include <netinet/ether.h>
#include <stdio.h>

#include "lib/text.h"
#include "lib/units.h"

#define DISK_SIZE_MAX (GIB << 20)

static bool read_card(const char *text, struct offer *offer)
{
    struct ether_addr address;
    if (!text || !text_is_word(text, strlen("00:00:00:00:00:00"), "") || !ether_aton_r(text, &address))
        return false;
    memcpy(offer->mac, &address, sizeof offer->mac);
    return true;
}

static bool read_disk(char *line, struct offer *offer)
{
    const char *kind = strsep(&line, " "), *id = strsep(&line, " "), *size = strsep(&line, " ");
    struct err ignored;
    if (!line || !text_equal(kind, "disk") || !driver_is_disk_id(id) ||
        number_parse(size, 1, DISK_SIZE_MAX, &offer->size, &ignored) < 0 ||
        number_parse(line, 512, 4096, &offer->block_size, &ignored) < 0)
        return false;
    snprintf(offer->id, sizeof offer->id, "%s", id);
    return powerof2(offer->block_size) && offer->size % offer->block_size == 0;
}

static bool read_offer(enum driver_kind kind, char *line, struct offer *offer)
{
    if (kind == DRIVER_OF_GPU)
        return text_equal(line, DRIVER_GPU);
    return kind == DRIVER_OF_NETWORK ? read_card(text_after(line, "card "), offer) : read_disk(line, offer);
}

int offers_take(struct offers *offers, uint8_t byte, struct offer *offer, struct err *e)
{
    if (offers->count == (offers->kind == DRIVER_OF_STORAGE ? DRIVER_DISKS_MAX : 1))
        return err_set(e, EPROTO, "it has made too many offers");
    if (!byte || offers->length == OFFER_LINE_MAX - 1)
        return err_set(e, EPROTO, "it has printed what is no offer");
    if (byte != '\n') {
        offers->line[offers->length++] = (char)byte;
        return 0;
    }
    offers->line[offers->length] = '\0';
    offers->length = 0;
    *offer = (struct offer){.number = offers->count++};
    return read_offer(offers->kind, offers->line, offer)
               ? 1
               : err_set(e, EPROTO,
                         "it has made an offer that is malformed, or of a disk that Linux cannot use");
}
