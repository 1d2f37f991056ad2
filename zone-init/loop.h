/* The event loop has no callbacks. It notes which descriptors became ready, and after every wake-up each
 * part of zone-init advances as far as its state and those notes allow. */
#pragma once

#include <sys/epoll.h>

#include "lib/base.h"

int loop_open(struct err *e);

/* Edge-triggered: what loop_ready reports stays until the owner, having run dry, calls loop_clear. */
int loop_watch(int fd, uint32_t events, struct err *e);
uint32_t loop_ready(int fd);
void loop_clear(int fd);

/* Like fd_close, for a descriptor that may be watched. */
void loop_forget(int fd);
void loop_close(int *fd);

/* Both hold for the next loop_wait only. */
void loop_again(void);
void loop_wake_at(uint64_t monotonic_deadline_ns);

void loop_wait(void);
