/* Keeps the GPUs wiped, and kubelet informed of them. */
#pragma once

#include "lib/mailbox.h"
#include "orchestrator/exposition.h"

int gpus_start(sd_event *loop, struct mailbox *mailbox, struct err *e);

/* After new settings. Wipes that have failed are tried again at once. */
void gpus_review(void);

void metrics_of_gpus(struct exposition *to);
