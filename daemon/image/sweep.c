/* Deleting images. The loop decides, since it knows the zones, and hides each image until a thread has
 * deleted it, so that no new zone can take it in between. */
#include <stdio.h>

#include "daemon/image/internal.h"
#include "lib/log.h"
#include "lib/text.h"

struct sweep {
    LIST_ENTRY(sweep) link;
    struct images *images;
    struct doomed {
        char id[DIGEST_SIZE];
        int64_t unwanted_since;
    } * doomed;
    size_t count;
    void (*done)(void *context);
    void *context;
};

bool sweep_is_deleting(const struct images *images, const char *id, int64_t unwanted_since)
{
    const struct sweep *sweep = NULL;
    LIST_FOREACH (sweep, &images->sweeps, link)
        for (size_t i = 0; i < sweep->count; i++)
            if (sweep->doomed[i].unwanted_since == unwanted_since && text_equal(sweep->doomed[i].id, id))
                return true;
    return false;
}

static int doom_if_unused(sqlite3_stmt *row, void *context, struct err *e)
{
    (void)e;
    struct sweep *sweep = context;
    const struct images_options *options = &sweep->images->options;
    struct doomed image = {.unwanted_since = sqlite3_column_int64(row, 1)};
    snprintf(image.id, sizeof image.id, "%s", sqlite3_column_text(row, 0));
    if (!options->user_of(image.id, options->context)) {
        sweep->doomed = xreallocarray(sweep->doomed, sweep->count + 1, sizeof image);
        sweep->doomed[sweep->count++] = image;
    }
    return 0;
}

static int delete_doomed(void *job, struct err *e)
{
    const struct sweep *sweep = job;
    for (size_t i = 0; i < sweep->count; i++)
        if (store_delete(&sweep->images->store, sweep->doomed[i].id, sweep->doomed[i].unwanted_since, e) < 0)
            return -1;
    return 0;
}

static void sweep_end(void *job, const struct err *failure)
{
    scoped_free struct sweep *sweep = job;
    if (failure)
        log_warning("delete unused images: %s", failure->text);
    LIST_REMOVE(sweep, link);
    free(sweep->doomed);
    if (sweep->done)
        sweep->done(sweep->context);
}

void sweep_start(struct images *images, void (*done)(void *context), void *context)
{
    struct sweep *sweep = xcalloc(1, sizeof *sweep);
    *sweep = (struct sweep){.images = images, .done = done, .context = context};
    LIST_INSERT_HEAD(&images->sweeps, sweep, link);
    if (images->options.sweeping)
        images->options.sweeping(images->options.context);
    struct err e;
    if (db_query(images->store.reader, doom_if_unused, sweep, &e,
                 "SELECT id, unwanted_since FROM images WHERE unwanted_since != 0") < 0)
        sweep_end(sweep, &e);
    else if (sweep->count == 0)
        sweep_end(sweep, NULL);
    else
        mailbox_run(images->mailbox, delete_doomed, sweep_end, sweep);
}

void images_sweep(struct images *images)
{
    sweep_start(images, NULL, NULL);
}
