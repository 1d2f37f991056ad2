/* Images at rest, under STATE/images: the database, blobs by digest, and what was unpacked from them.
 * A file is in place before the row that needs it, and deleted after; files without a row are garbage. */
#pragma once

#include <pthread.h>

#include "daemon/image/channel.h"
#include "lib/db.h"

struct store {
    char *directory;
    int blobs_fd, unpacked_fd;
    sqlite3 *reader;      /* the event loop's, which never waits for the writer */
    pthread_mutex_t lock; /* covers `writer` and both directories */
    sqlite3 *writer;
};

int store_open(struct store *store, const char *state_directory, struct err *e);

/* The rest may block, and may be called from any thread. */

/* Returns 1 if the image is stored. Otherwise links the blobs of it that are into `staging_fd`. */
int store_lend(struct store *store, const Hedge__Image__Contents *contents, int staging_fd, struct err *e);

struct arrival {
    const Hedge__Image__Contents *contents;
    Hedge__Image__Unpacked *unpacked; /* NULL for an image that was found stored */
    const Hedge__V1__Naming *naming;  /* for its repo digests; or NULL */
};

/* Takes in all of the staged images or none. An image that loses its last name becomes unwanted.
 * Built-in images take only names that are new, or that a built-in image still holds. */
int store_add(struct store *store, const struct arrival *arrivals, size_t count, int staging_fd, bool builtin,
              struct err *e);

/* Takes `name` from the image, or every name if that is NULL. Without names it becomes unwanted. */
int store_unname(struct store *store, const char *id, const char *name, struct err *e);

/* Deletes an image that has been unwanted since exactly that time, and the blobs that only it had. */
int store_delete(struct store *store, const char *id, int64_t unwanted_since, struct err *e);
