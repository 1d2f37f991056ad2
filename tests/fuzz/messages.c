/* A zone's messages and console, as a whole warden reads them. */
#include "lib/message.h"
#include "lib/units.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/warden-rig.h"

enum { REPORT, OUTPUT, OTHERS_OUTPUT, BEGIN_CALL, ANSWER, CONSOLE, STEPS, DURABLE_STREAMS = BEGIN_CALL };

static uint64_t now;

static uint64_t read_clock(void)
{
    return now += 10 * NS_PER_MS;
}

static void notify(void *context)
{
    (void)context;
}

static struct framed begin_call(uint8_t choice)
{
    const Hedge__Warden__ToWarden *requests[] = {
        EXEC,
        TO_WARDEN(CALL, .call = TO_ZONE(DIAL, .dial = IDM_PART(Dial, dial, .port = 1))),
        TO_WARDEN(CALL,
                  .call = TO_ZONE(READ_FILE, .read_file = IDM_PART(ReadFile, read_file, .last_bytes = 9))),
        TO_WARDEN(CALL,
                  .call = TO_ZONE(START, .start = IDM_PART(StartContainer, start_container, .container = 1))),
        TO_WARDEN(CALL, .call = TO_ZONE(PUT_VOLUMES,
                                        .put_volumes = IDM_PART(PutVolumes, put_volumes, .n_volumes = 0))),
    };
    return rig_connect(requests[choice % COUNT_OF(requests)]);
}

/* Whatever the zone said, zoned can read what the warden makes of it. */
static void hear(struct framed *connection)
{
    struct err e = {0};
    ProtobufCMessage *message = NULL;
    while (connection->fd >= 0 &&
           framed_receive(connection, &hedge__warden__from_warden__descriptor, &message, &e) > 0)
        message_free(pointer_take(message));
    require(e.code != EPROTO && e.code != EMSGSIZE);
}

static void settle(struct warden *warden)
{
    struct err e;
    for (int round = 0; round < 4; round++)
        require(idm_pump(rig.zone, &e) >= 0 && warden_turn(warden, false, &e) == 0);
}

bool fuzz(struct input input)
{
    struct err e;
    rig_open(notify);
    struct warden *warden = rig_new_warden(1, read_clock, notify);
    struct framed control = rig_connect(CONTROL(.version = 1, .silence_ms = 100)), call = framed_make(-1, 0);
    struct idm_stream *durable[DURABLE_STREAMS];
    for (uint32_t id = 0; id < DURABLE_STREAMS; id++)
        durable[id] = idm_open_durable(rig.zone, id, NULL);
    while (input.size && !warden->broken) {
        uint8_t step = take_byte(&input) % STEPS;
        struct input part = take_part(&input);
        if (step < DURABLE_STREAMS || (step == ANSWER && rig.call)) {
            idm_send_bytes(step == ANSWER ? rig.call : durable[step], part.data, part.size, &e);
        } else if (step == BEGIN_CALL) {
            framed_close(&call);
            call = begin_call(take_byte(&part));
        } else if (step == CONSOLE) {
            rig.console->out_prod += take_number(&part);
            console_drain(warden);
        }
        rig_tell(&control, TO_WARDEN(GET_USAGE, .get_usage = EMPTY));
        settle(warden);
        hear(&control);
        hear(&call);
    }
    bool is_sound = !warden->broken;
    framed_close(&call);
    framed_close(&control);
    warden_free(warden);
    rig_close();
    return is_sound;
}
