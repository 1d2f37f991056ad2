/* Answers that are given after their request's slot has been handed back. */
#pragma once

#include "idm/share-ring.h"

void late_open(const struct share_ring *ring);

/* Whether there is room for one more, which must then be given. */
bool late_reserve(void);

/* From any thread. */
void late_give(struct share_late_answer answer);
