#include "orchestrator/gpus/gpus.h"

#include "lib/driver-settings.h"
#include "lib/timer.h"
#include "lib/units.h"
#include "orchestrator/gpus/plugin.h"
#include "orchestrator/gpus/wipe.h"
#include "orchestrator/orchestrator.h"

enum { LOOK_MS = 1000, ABSENCE_PAUSE_S = 2, FAILURE_PAUSE_S = 60 };

struct card {
    LIST_ENTRY(card) siblings;
    uint32_t number;
    uint64_t rests_until;
    /* While a thread attends to it. */
    const struct settings *settings;
    const struct gpu_settings *gpu;
};

static struct {
    sd_event *loop;
    struct mailbox *mailbox;
    struct timer *next_look;
    LIST_HEAD(, card) cards;
} state;

static struct card *card_of(const struct gpu_settings *gpu)
{
    uint32_t number = gpu_address(gpu).number;
    struct card *card = NULL;
    LIST_FOREACH (card, &state.cards, siblings)
        if (card->number == number)
            return card;
    card = xmemdup(&(struct card){.number = number}, sizeof *card);
    LIST_INSERT_HEAD(&state.cards, card, siblings);
    return card;
}

static int attend(void *job, struct err *e)
{
    const struct card *card = job;
    return wipe_advance(card->settings, card->gpu, e);
}

static void on_attended(void *job, const struct err *failure)
{
    struct card *card = job;
    if (failure && card->settings == current_settings) {
        uint64_t pause_s = failure->code == ENOTCONN ? ABSENCE_PAUSE_S : FAILURE_PAUSE_S;
        card->rests_until = monotonic_ns() + pause_s * NS_PER_S;
    }
    card->gpu = NULL;
}

static void look(void *unused)
{
    (void)unused;
    const struct settings *settings = current_settings;
    for (size_t i = 0; i < settings->gpu_count; i++) {
        struct card *card = card_of(&settings->gpus[i]);
        if (card->gpu || monotonic_ns() < card->rests_until || !gpu_is_dirty(settings, &settings->gpus[i]))
            continue;
        card->settings = settings, card->gpu = &settings->gpus[i];
        mailbox_run(state.mailbox, attend, on_attended, card);
    }
    plugins_update(settings);
    if (settings->gpu_count || driver_count_shares(settings))
        timer_set(&state.next_look, state.loop, LOOK_MS, look, NULL);
}

int gpus_start(sd_event *loop, struct mailbox *mailbox, struct err *e)
{
    state.loop = loop, state.mailbox = mailbox;
    gpus_review();
    return plugins_serve(loop, current_settings, e);
}

void gpus_review(void)
{
    struct card *card = NULL;
    LIST_FOREACH (card, &state.cards, siblings)
        card->rests_until = 0;
    timer_set(&state.next_look, state.loop, 0, look, NULL);
}

void metrics_of_gpus(struct exposition *to)
{
    const struct settings *settings = current_settings;
    expose_family(to, "gpu_healthy", "Whether the GPU is there, and its last wipe has not failed.");
    for (size_t i = 0; i < settings->gpu_count; i++) {
        struct pci_address address = gpu_address(&settings->gpus[i]);
        struct err reason;
        expose_sample(to, labels_of("gpu", address.text),
                      gpu_check_health(settings, &settings->gpus[i], &reason) == 0);
    }
}
