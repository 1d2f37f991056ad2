/* What the parts of the image store share. All of it belongs to the event loop. */
#pragma once

#include "daemon/image/intake.h"
#include "lib/mailbox.h"

struct images {
    struct images_options options;
    struct store store;
    struct mailbox *mailbox;
    TAILQ_HEAD(, transfer) transfers; /* running and waiting, oldest first */
    LIST_HEAD(, sweep) sweeps;
    size_t export_count;
};

/* catalog.c */

struct match {
    char id[DIGEST_SIZE];
    struct reference_text name; /* in full; "" if the reference was an id */
};

/* `reference` is a name, an id or the start of one. ENOENT if there is no such image. */
int catalog_match(struct images *images, const char *reference, struct match *match, struct err *e);
Hedge__Image__Unpacked *catalog_unpacked(struct images *images, const char *id, struct err *e);

/* Appends the image to a list from catalog_new_list, or every image if `id` is NULL. */
int catalog_describe(struct images *images, const char *id, Hedge__V1__ImageList *list, struct err *e);
never_null Hedge__V1__ImageList *catalog_new_list(void);
int catalog_measure(struct images *images, Hedge__V1__StoreUsage *usage, struct err *e);

int naming_check(const Hedge__V1__Naming *naming, struct err *e);

/* The names in turn, then the repo digests, then NULL. */
const char *naming_at(const Hedge__V1__Naming *naming, size_t index);

/* sweep.c */

/* Deletes the unwanted images that no zone uses, then calls `done`, if given, perhaps at once. */
void sweep_start(struct images *images, void (*done)(void *context), void *context);
bool sweep_is_deleting(const struct images *images, const char *id, int64_t unwanted_since);

/* builtin.c */
void builtin_import_all(struct images *images);

/* export.c */
void export_image(struct rpc_call *call, const void *request, void *images);

/* transfer.c */
void transfer_pull(struct rpc_call *call, const void *request, void *images);
void transfer_import(struct rpc_call *call, const void *request, void *images);
