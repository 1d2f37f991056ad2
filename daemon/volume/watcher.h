/* Tells when a mirror's source may have changed. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/volume/snapshot.h"

struct watcher {
    void (*changed)(void *owner);
    void *owner;

    char **directories; /* within the source */
    size_t directory_count;
    sd_event_source **sources;
    size_t source_count;
};

/* Watches what the source and its known directories are now. Comes before each snapshot. */
int watcher_renew(struct watcher *watcher, sd_event *loop, const char *source, struct err *e);

/* Takes over the snapshot's list of directories. Returns true if that is another than it was watching. */
bool watcher_learn(struct watcher *watcher, const struct snapshot *snapshot);

void watcher_end(struct watcher *watcher);
