/* One pull or import, from an empty staging directory to the store. It blocks, so it gets a thread. */
#pragma once

#include "daemon/image/images.h"
#include "daemon/image/store.h"

struct intake {
    struct store *store;
    const struct images_options *options;
    const char *name;          /* in full: what to pull, or what to call the imported image; else NULL */
    Hedge__V1__Naming *naming; /* for an import without `name`, in place of the archive's names; or NULL */
    int archive_fd;            /* -1 for a pull; closed by intake_run */
    Hedge__V1__Credentials *credentials; /* or NULL */
    bool builtin;
    int cancel_fd; /* becomes readable to end the work; or -1 */
    void (*progress)(struct intake *intake, const Hedge__V1__ImageProgress *progress); /* or NULL */

    Hedge__Image__Outcome *outcome; /* lists the images afterwards; the caller frees it */
};

int intake_run(struct intake *intake, struct err *e);
