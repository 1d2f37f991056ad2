/* What a peer sends: its offer, with the zone's manifest and address, and the pieces of its files. */
#include "daemon/checkpoint/manifest.h"
#include "daemon/migration/copy.h"
#include "lib/message.h"
#include "network/kept-address.h"
#include "tests/fuzz/fuzz.h"

static int take_address(const Hedge__V1__KeptAddress *kept, struct err *e)
{
    struct settings settings = {.migration.shared_networks = (char *[]){"*", NULL}};
    json_auto_t *plugins = json_pack("[{ss}]", "name", "lan"), *result = json_object();
    if (kept_address_check(&settings, plugins, kept, e) < 0)
        return -1;
    kept_address_add_to_result(kept, result);
    scoped_message Hedge__Net__Added *added = kept_address_as_added(kept);
    require(added->n_addresses == kept->n_addresses);
    return 0;
}

static int take(const Hedge__Migration__Message *message, struct copy_writer *writer, struct err *e)
{
    if (message->kind_case == HEDGE__MIGRATION__MESSAGE__KIND_PIECE)
        return copy_write(writer, message->piece, e);
    if (message->kind_case != HEDGE__MIGRATION__MESSAGE__KIND_OFFER)
        return 0;
    const Hedge__Migration__Offer *offer = message->offer;
    if (offer->manifest && manifest_check(offer->manifest, e) < 0)
        return -1;
    return offer->address ? take_address(offer->address, e) : 0;
}

bool fuzz(struct input input)
{
    struct err e;
    require(tree_remove("zone", &e) == 0);
    scoped(copy_writer_close) struct copy_writer writer = {.directory = "zone"};
    while (input.size) {
        struct input bytes = take_part(&input);
        scoped_message Hedge__Migration__Message *message =
            hedge__migration__message__unpack(NULL, bytes.size, bytes.data);
        if (!message || take(message, &writer, &e) < 0)
            return false;
    }
    return true;
}
