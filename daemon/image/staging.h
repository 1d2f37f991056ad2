/* A directory in which helpers work, and the runs of zone-image that work in it. */
#pragma once

#include "daemon/image/intake.h"

struct staging {
    struct intake *intake;
    char *path;
    int fd;
};

int staging_make(struct staging *staging, struct intake *intake, struct err *e);
void staging_remove(struct staging *staging);

/* Runs a helper to its end, with the intake's archive if that is still open. The images in the outcome
 * are well-formed, and there is at least one unless the request was to unpack. */
Hedge__Image__Outcome *staging_run_helper(struct staging *staging, Hedge__Image__Request *request,
                                          struct err *e);

/* Makes a helper's file ours, read-only and durable, and returns its size. */
int64_t staging_claim(struct staging *staging, const char *name, struct err *e);
