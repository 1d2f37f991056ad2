/* The link as a whole: epochs, the hello, quiescing, and the pump. */
#include "idm/internal.h"

struct idm *idm_new(enum idm_role role, uint64_t instance, const struct idm_handlers *handlers, void *owner)
{
    struct idm *link = xcalloc(1, sizeof *link);
    *link = (struct idm){.role = role, .instance = instance, .handlers = handlers, .owner = owner};
    TAILQ_INIT(&link->streams);
    TAILQ_INIT(&link->turns);
    return link;
}

void idm_free(struct idm *link)
{
    if (!link)
        return;
    struct idm_stream *stream;
    TAILQ_FOREACH (stream, &link->streams, in_link)
        if (stream->state != STREAM_GONE)
            stream_forget(stream);
    streams_sweep(link);
    free(link);
}

static void notify(const struct idm *link)
{
    link->memory.notify(link->memory.context);
}

static void restart_rings(struct idm *link, enum link_phase phase)
{
    struct idm_header *header = link->memory.header;
    struct ring to_zone = {.shared = &header->to_zone, .bytes = link->memory.rings};
    struct ring from_zone = {.shared = &header->from_zone, .bytes = link->memory.rings + IDM_RING_SIZE};
    link->in = link->role == IDM_ZONE ? to_zone : from_zone;
    link->out = link->role == IDM_ZONE ? from_zone : to_zone;
    link->quiesce_sent = link->quiesce_received = false;
    link->phase = phase;
}

static void ask_for_epoch(struct idm *link)
{
    struct idm_header *header = link->memory.header;
    uint32_t granted = atomic_load(&header->epoch_granted);
    link->epoch = atomic_load(&header->epoch_asked);
    do
        link->epoch++;
    while (link->epoch == 0 || link->epoch == granted);
    atomic_store(&header->epoch_asked, link->epoch);
    notify(link);
}

void idm_attach(struct idm *link, const struct idm_memory *memory)
{
    link->memory = *memory;
    link->quiesce_asked = false;
    link->epoch = 0;
    restart_rings(link, LINK_AWAITING_EPOCH);
    if (link->role == IDM_WARDEN) {
        ask_for_epoch(link);
    } else {
        memory->header->magic = IDM_MAGIC;
        memory->header->layout_version = IDM_LAYOUT_VERSION;
    }
}

void idm_detach(struct idm *link)
{
    link->phase = LINK_DETACHED;
    link->resumable = false;
}

static int send_hello(struct idm *link, struct err *e)
{
    struct idm_hello hello = {
        .version = IDM_VERSION,
        .oldest_version = IDM_OLDEST_VERSION,
        .instance = link->instance,
        .resumes = link->resumable ? link->peer_instance : 0,
    };
    struct idm_frame frame = {.type = IDM_FRAME_HELLO, .size = sizeof hello};
    int written = ring_write(&link->out, &frame, &hello, e);
    if (written == 0)
        return err_set(e, EPROTO, "the ring is not empty at the start of an epoch");
    return written < 0 ? -1 : 0;
}

static void clear_ring_state(struct idm_ring_state *state)
{
    state->produced = state->consumed = 0;
    state->reader_waits = state->writer_waits = 0;
}

/* The warden keeps off the rings from asking until it sees the grant, so the zone has them to itself. */
static int grant_epoch(struct idm *link, uint32_t epoch, struct err *e)
{
    link->epoch = epoch;
    restart_rings(link, LINK_AWAITING_HELLO);
    clear_ring_state(link->in.shared);
    clear_ring_state(link->out.shared);
    if (send_hello(link, e) < 0)
        return -1;
    atomic_store(&link->memory.header->epoch_granted, epoch);
    notify(link);
    return 0;
}

static bool epoch_is_granted(const struct idm *link)
{
    return atomic_load(&link->memory.header->epoch_granted) == link->epoch;
}

void idm_salvage(struct idm *link)
{
    if (link->phase != LINK_AWAITING_EPOCH || epoch_is_granted(link))
        return;
    /* Any value is safe: ring_peek checks its distance from the other index. */
    link->in.index = atomic_load(&link->in.shared->consumed);
    link->phase = LINK_SALVAGING;
    streams_restart(link);
}

static int take_hello(struct idm *link, const struct idm_frame *untrusted_frame, struct err *e)
{
    struct idm_hello hello;
    if (untrusted_frame->type != IDM_FRAME_HELLO || untrusted_frame->size < sizeof hello)
        return err_set(e, EPROTO, "the peer did not begin with a hello");
    ring_copy_payload(&link->in, &hello, sizeof hello);
    if (hello.version < IDM_OLDEST_VERSION || hello.oldest_version > IDM_VERSION)
        return err_set(e, EPROTO, "the peer speaks IDM versions %u to %u, and this end %d to %d",
                       hello.oldest_version, hello.version, IDM_OLDEST_VERSION, IDM_VERSION);
    /* Each end evaluates the same two claims, so both come to the same answer. */
    bool resumed =
        link->resumable && hello.instance == link->peer_instance && hello.resumes == link->instance;
    link->resumable = false;
    link->peer_instance = hello.instance;
    if (!resumed)
        streams_restart(link);
    /* Only now, or a handler could send what belongs to the last epoch. */
    link->phase = LINK_UP;
    return 0;
}

static int take_frame(struct idm *link, const struct idm_frame *untrusted_frame, struct err *e)
{
    if (link->phase == LINK_AWAITING_HELLO)
        return take_hello(link, untrusted_frame, e);
    if (link->phase == LINK_SALVAGING &&
        (untrusted_frame->type != IDM_FRAME_DATA || is_call(untrusted_frame->stream)))
        return 0;
    switch (untrusted_frame->type) {
    case IDM_FRAME_DATA:
    case IDM_FRAME_MORE:
    case IDM_FRAME_ACK:
    case IDM_FRAME_RESET:
        return streams_take_frame(link, untrusted_frame, e);
    case IDM_FRAME_QUIESCE:
        link->quiesce_received = true;
        return 0;
    default:
        return err_set(e, EPROTO, "a frame of the unexpected type %u", untrusted_frame->type);
    }
}

/* Returns 1 if more is waiting. */
static int receive_frames(struct idm *link, struct err *e)
{
    for (size_t work = 0; !link->quiesce_received;) {
        if (work >= PUMP_BUDGET)
            return 1;
        struct idm_frame untrusted_frame;
        int found = ring_peek(&link->in, &untrusted_frame, e);
        if (found <= 0)
            return found < 0 ? -1 : !ring_reader_may_sleep(&link->in);
        if (take_frame(link, &untrusted_frame, e) < 0)
            return -1;
        /* Only now, so that a frame outlives a warden that dies over it. */
        ring_consume(&link->in, &untrusted_frame);
        work += untrusted_frame.size + FRAME_WORK;
    }
    return 0;
}

static int send_frames(struct idm *link, struct err *e)
{
    if (link->phase != LINK_UP || link->quiesce_sent)
        return 0;
    if (!link->quiesce_asked && !link->quiesce_received)
        return streams_send(link, e);
    int written = ring_write(&link->out, &(struct idm_frame){.type = IDM_FRAME_QUIESCE}, NULL, e);
    link->quiesce_sent = written > 0;
    return written < 0 ? -1 : 0;
}

static bool uses_rings(const struct idm *link)
{
    return link->phase == LINK_AWAITING_HELLO || link->phase == LINK_UP || link->phase == LINK_SALVAGING;
}

static int exchange(struct idm *link, struct err *e)
{
    if (!uses_rings(link))
        return 0;
    if (streams_retry(link, e) < 0)
        return -1;
    int more_in = receive_frames(link, e);
    int more_out = more_in < 0 ? -1 : send_frames(link, e);
    if (more_out < 0)
        return -1;
    if (link->quiesce_sent && link->quiesce_received) {
        link->resumable = true;
        link->quiesce_asked = false;
    }
    bool wake_writer = ring_must_wake_writer(&link->in);
    if (ring_must_wake_reader(&link->out) || wake_writer)
        notify(link);
    return more_in || more_out || link->retry_due;
}

static int pump_zone(struct idm *link, struct err *e)
{
    uint32_t asked = atomic_load(&link->memory.header->epoch_asked);
    /* The old epoch is read to its end first: it holds the last acknowledgements, and any QUIESCE. */
    int more = exchange(link, e);
    if (asked == link->epoch || more > 0)
        return more;
    return grant_epoch(link, asked, e) < 0 ? -1 : exchange(link, e);
}

static int pump_warden(struct idm *link, struct err *e)
{
    if (link->phase == LINK_AWAITING_EPOCH && epoch_is_granted(link)) {
        link->phase = LINK_AWAITING_HELLO;
        if (send_hello(link, e) < 0)
            return -1;
    }
    return exchange(link, e);
}

int idm_pump(struct idm *link, struct err *e)
{
    int more = 0;
    if (link->phase != LINK_DETACHED)
        more = link->role == IDM_ZONE ? pump_zone(link, e) : pump_warden(link, e);
    if (more < 0) {
        link->phase = LINK_BROKEN;
        link->resumable = false;
    }
    streams_sweep(link);
    return more;
}

void idm_quiesce(struct idm *link)
{
    if (idm_state(link) != IDM_QUIESCED)
        link->quiesce_asked = true;
}

enum idm_state idm_state(const struct idm *link)
{
    if (link->phase != LINK_UP)
        return link->phase == LINK_BROKEN ? IDM_BROKEN : IDM_DOWN;
    if (link->quiesce_sent && link->quiesce_received)
        return IDM_QUIESCED;
    return link->quiesce_asked || link->quiesce_received ? IDM_QUIESCING : IDM_UP;
}
