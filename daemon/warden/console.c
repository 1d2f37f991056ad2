/* Copies the PV console into its log. A guest spins on a full console, so only a flood has to wait. */
#include <fcntl.h>
#include <stdint.h>
#include <xen/io/console.h>

#include "daemon/warden/log-segment.h"
#include "daemon/warden/warden.h"
#include "lib/log.h"
#include "lib/units.h"

#define RATE (64 * KIB)
#define BURST (2 * LOG_CONSOLE_LIMIT)

enum { RING_SIZE = sizeof(((struct xencons_interface *)NULL)->out) };

static void open_log(struct warden *w, struct err *e)
{
    int dir = w->config.log_dir;
    w->console.log = log_writer_open(dir, LOG_CONSOLE, LOG_CONSOLE_LIMIT, e);
    if (w->console.log || e->code != ENOENT)
        return;
    scoped_fd int first = segment_open(dir, LOG_CONSOLE, LOG_FIRST_SEGMENT, O_WRONLY | O_CREAT, e);
    if (first >= 0)
        w->console.log = log_writer_open(dir, LOG_CONSOLE, LOG_CONSOLE_LIMIT, e);
}

void console_attach(struct warden *w, struct xencons_interface *page, void (*notify)(void *), void *context)
{
    struct console *console = &w->console;
    *console = (struct console){.page = page, .notify = notify, .context = context};
    struct err ignored; /* the first output tries again, and reports */
    open_log(w, &ignored);
    uint64_t logged = console->log ? log_writer_last(console->log)->position : 0;
    uint32_t consumed = __atomic_load_n(&page->out_cons, __ATOMIC_RELAXED);
    uint32_t untrusted_ready = __atomic_load_n(&page->out_prod, __ATOMIC_RELAXED) - consumed;
    /* A warden that died between logging bytes and consuming them left the log ahead of the ring. */
    bool log_is_ahead = (uint32_t)logged - consumed <= MIN(untrusted_ready, RING_SIZE);
    console->position = log_is_ahead ? logged : logged + (uint32_t)(consumed - (uint32_t)logged);
    __atomic_store_n(&page->out_cons, (uint32_t)console->position, __ATOMIC_RELEASE);
    console_drain(w);
}

static void log_bytes(struct warden *w, const uint8_t *bytes, size_t size)
{
    struct console *console = &w->console;
    struct log_record record = {.kind = LOG_STDOUT,
                                .time_ns = realtime_ns(),
                                .position = console->position,
                                .data = bytes,
                                .size = size};
    struct err e;
    if (!console->log)
        open_log(w, &e);
    bool failing = !console->log || log_writer_append(console->log, &record, true, &e) < 0;
    if (failing && !console->failing)
        log_error("zone %s: console output is being dropped: %s", w->config.zone, e.text);
    console->failing = failing;
}

/* One look is enough: the guest notifies after every write. */
void console_drain(struct warden *w)
{
    struct console *console = &w->console;
    if (!console->page)
        return;
    uint32_t start = (uint32_t)console->position;
    /* Acquire: the bytes are read after the index that announced them. */
    uint32_t untrusted_ready = __atomic_load_n(&console->page->out_prod, __ATOMIC_ACQUIRE) - start;
    if (untrusted_ready == 0 ||
        !warden_may_log(w, &console->budget, MIN(untrusted_ready, RING_SIZE), RATE, BURST))
        return;
    console->position += untrusted_ready;
    if (untrusted_ready <= RING_SIZE) {
        uint8_t bytes[RING_SIZE];
        for (uint32_t i = 0; i < untrusted_ready; i++)
            bytes[i] = (uint8_t)console->page->out[(start + i) % RING_SIZE];
        log_bytes(w, bytes, untrusted_ready);
    }
    /* Release: our copy is complete before the guest may reuse the bytes. */
    __atomic_store_n(&console->page->out_cons, (uint32_t)console->position, __ATOMIC_RELEASE);
    console->notify(console->context);
}
