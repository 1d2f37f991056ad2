/* One-shot timers on sd-event. A timer is a pointer that starts as NULL. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/base.h"

struct timer;

/* Replaces what `timer` was set to. It is NULL again by the time `expired` runs. */
void timer_set(struct timer **timer, sd_event *loop, uint64_t delay_ms, void (*expired)(void *owner),
               void *owner);
void timer_cancel(struct timer **timer);
