/* IDM's header page, rings and frames, as a warden reads them. */
#include "idm/wire.h"
#include "tests/fuzz/fuzz.h"

enum {
    PUBLISH,
    PUBLISH_MORE,
    SET_HEADER_BYTE,
    GRANT_EPOCH,
    CALL,
    PUT_OFF,
    ATTACH_AGAIN,
    SALVAGE,
    QUIESCE,
    STEPS
};

static struct idm_header header;
static uint8_t rings[2 * IDM_RING_SIZE];
static struct idm_stream *put_off;
static bool puts_off, has_received;

static int opened(void *link_owner, struct idm_stream *stream, struct err *e)
{
    (void)link_owner, (void)e;
    idm_set_owner(stream, stream);
    return 0;
}

static int received(void *stream, const struct idm_message *message, struct err *e)
{
    (void)e;
    require(message->size <= IDM_FROM_ZONE_MAX);
    touch(message->untrusted_data, message->size);
    has_received = true;
    put_off = puts_off ? stream : put_off;
    return puts_off ? IDM_LATER : IDM_CONSUMED;
}

static void closed(void *stream)
{
    put_off = put_off == stream ? NULL : put_off;
}

static void notify(void *context)
{
    (void)context;
}

static void call(struct idm *link, size_t size)
{
    struct idm_stream *stream = idm_open_call(link, NULL);
    struct err e;
    if (!stream)
        return;
    idm_set_owner(stream, stream);
    require(idm_send_bytes(stream, rings + IDM_RING_SIZE, size, &e) == 0);
}

static void take_step(struct idm *link, const struct idm_memory *memory, struct input *input)
{
    switch (take_byte(input) % STEPS) {
    case PUBLISH:
        for (struct input part = take_part(input); part.size;)
            rings[IDM_RING_SIZE + header.from_zone.produced++ % IDM_RING_SIZE] = take_byte(&part);
        break;
    case PUBLISH_MORE:
        header.from_zone.produced += take_number(input);
        break;
    case SET_HEADER_BYTE: {
        uint8_t offset = take_byte(input);
        ((uint8_t *)&header)[offset] = take_byte(input);
        break;
    }
    case GRANT_EPOCH:
        header.to_zone = header.from_zone = (struct idm_ring_state){0};
        header.epoch_granted = header.epoch_asked;
        break;
    case CALL:
        call(link, take_number(input));
        break;
    case PUT_OFF:
        puts_off = !puts_off;
        if (put_off)
            idm_retry(put_off);
        break;
    case ATTACH_AGAIN:
        idm_attach(link, memory);
        break;
    case SALVAGE:
        idm_salvage(link);
        break;
    default:
        idm_quiesce(link);
    }
}

bool fuzz(struct input input)
{
    static const struct idm_handlers handlers = {opened, received, NULL, closed};
    const struct idm_memory memory = {&header, rings, notify, NULL};
    memset(&header, 0, sizeof header);
    memset(rings + IDM_RING_SIZE, 0, IDM_RING_SIZE);
    put_off = NULL, puts_off = has_received = false;
    struct idm *link = idm_new(IDM_WARDEN, 1, &handlers, NULL);
    idm_attach(link, &memory);
    struct err e;
    while (input.size) {
        take_step(link, &memory, &input);
        if (take_byte(&input) % 2)
            idm_pump(link, &e);
    }
    bool is_sound = has_received && idm_state(link) != IDM_BROKEN;
    idm_free(link);
    return is_sound;
}
