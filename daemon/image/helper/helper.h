/* The three jobs of zone-image, and how they talk to zoned. Each confines itself before it reads
 * anything from an image, and works in the staging directory. The process ends with its job. */
#pragma once

#include "daemon/image/channel.h"

int pull_run(const Hedge__Image__Request *request, Hedge__Image__Outcome *outcome, struct err *e);
int import_run(const Hedge__Image__Request *request, Hedge__Image__Outcome *outcome, struct err *e);
int unpack_run(const Hedge__Image__Request *request, Hedge__Image__Outcome *outcome, struct err *e);

/* Gives up root. Without `network`, the staging directory also becomes all that can be seen. */
int confine(const Hedge__Image__Request *request, bool network, struct err *e);

/* A subject that is a digest is shortened. Reports of one activity are thinned out to a few a second. */
void report_progress(const char *subject, const char *activity, uint64_t done, uint64_t total);

/* Returns 1 if the image is stored already. Otherwise zoned has staged the blobs of it that it has. */
int report_wanted(Hedge__Image__Contents *contents, struct err *e);
