/* Questions about the store, answered on the event loop. */
#include <stdio.h>

#include "daemon/image/internal.h"
#include "lib/message.h"
#include "lib/text.h"

struct search {
    struct images *images;
    struct match *match;
    int found;
};

static const char *column_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

static int take_match(sqlite3_stmt *row, void *context, struct err *e)
{
    (void)e;
    struct search *search = context;
    if (!sweep_is_deleting(search->images, column_text(row, 0), sqlite3_column_int64(row, 1))) {
        snprintf(search->match->id, sizeof search->match->id, "%s", column_text(row, 0));
        search->found++;
    }
    return 0;
}

/* The digits of what may be an id or the start of one, or NULL. */
static const char *id_digits(const char *reference)
{
    const char *digits = text_after(reference, "sha256:") ?: reference;
    size_t length = strspn(digits, "0123456789abcdef");
    return length && length <= DIGEST_HEX_LENGTH && !digits[length] ? digits : NULL;
}

int catalog_match(struct images *images, const char *reference, struct match *match, struct err *e)
{
    *match = (struct match){0};
    struct search search = {.images = images, .match = match};
    const char *digits = id_digits(reference);
    struct reference name;
    bool is_name = reference_parse(reference, &name, e) == 0;
    if (!is_name && !digits)
        return -1;
    if (is_name &&
        db_query(images->store.reader, take_match, &search, e, "SELECT id, 0 FROM names WHERE name = ?",
                 db_text(reference_full(&name).text)) < 0)
        return -1;
    if (search.found) {
        match->name = reference_full(&name);
        return 0;
    }
    if (is_name && *name.digest &&
        db_query(images->store.reader, take_match, &search, e,
                 "SELECT id, unwanted_since FROM repo_digests JOIN images USING (id) WHERE name = ?",
                 db_text(reference_full(&name).text)) < 0)
        return -1;
    if (digits && db_query(images->store.reader, take_match, &search, e,
                           "SELECT id, unwanted_since FROM images"
                           " WHERE id >= 'sha256:' || ?1 AND id < 'sha256:' || ?1 || 'g'",
                           db_text(digits)) < 0)
        return -1;
    if (search.found > 1)
        return err_set(e, EINVAL, "%d images have an id that starts with %s", search.found, digits);
    if (!search.found)
        return err_set(e, ENOENT, "no such image: %s", digits ? reference : reference_short(&name).text);
    return 0;
}

static int take_unpacked(sqlite3_stmt *row, void *context, struct err *e)
{
    Hedge__Image__Unpacked **unpacked = context;
    const void *data = sqlite3_column_blob(row, 0);
    *unpacked = hedge__image__unpacked__unpack(NULL, sqlite3_column_bytes(row, 0), data);
    return *unpacked ? 0 : err_set(e, EBADMSG, "the record of image %s is damaged", column_text(row, 1));
}

Hedge__Image__Unpacked *catalog_unpacked(struct images *images, const char *id, struct err *e)
{
    Hedge__Image__Unpacked *unpacked = NULL;
    if (db_query(images->store.reader, take_unpacked, &unpacked, e,
                 "SELECT unpacked, id FROM images WHERE id = ?", db_text(id)) == 0)
        err_record(e, ENOENT, "no such image: %s", id);
    return unpacked;
}

static int take_name(sqlite3_stmt *row, void *context, struct err *e)
{
    (void)e;
    Hedge__V1__Image *image = context;
    image->names = xreallocarray(image->names, image->n_names + 1, sizeof *image->names);
    image->names[image->n_names++] = xstrdup(column_text(row, 0));
    image->named_at = xreallocarray(image->named_at, image->n_names, sizeof *image->named_at);
    image->named_at[image->n_named_at++] = sqlite3_column_int64(row, 1);
    image->built_in |= sqlite3_column_int(row, 2);
    return 0;
}

static int take_repo_digest(sqlite3_stmt *row, void *context, struct err *e)
{
    (void)e;
    Hedge__V1__Image *image = context;
    image->repo_digests =
        xreallocarray(image->repo_digests, image->n_repo_digests + 1, sizeof *image->repo_digests);
    image->repo_digests[image->n_repo_digests++] = xstrdup(column_text(row, 0));
    return 0;
}

static int take_image(sqlite3_stmt *row, void *context, struct err *e)
{
    scoped_message Hedge__Image__Unpacked *unpacked = NULL;
    if (take_unpacked(row, &unpacked, e) < 0)
        return -1;
    Hedge__V1__Image *image = xcalloc(1, sizeof *image);
    hedge__v1__image__init(image);
    image->id = xstrdup(column_text(row, 1));
    image->manifest_digest = xstrdup(column_text(row, 2));
    image->stored_at = sqlite3_column_int64(row, 3);
    image->disk_digest = xstrdup(unpacked->disk_digest);
    image->disk_bytes = unpacked->disk_bytes;
    image->kernel_version = xstrdup(unpacked->kernel_version);
    image->user = xstrdup(unpacked->user);
    image->stored_bytes = sqlite3_column_int64(row, 4);
    Hedge__V1__ImageList *list = context;
    list->images = xreallocarray(list->images, list->n_images + 1, sizeof *list->images);
    list->images[list->n_images++] = image;
    if (db_query(sqlite3_db_handle(row), take_name, image, e,
                 "SELECT name, named_at, builtin FROM names WHERE id = ? ORDER BY name",
                 db_text(image->id)) < 0)
        return -1;
    return db_query(sqlite3_db_handle(row), take_repo_digest, image, e,
                    "SELECT name FROM repo_digests WHERE id = ? ORDER BY name", db_text(image->id));
}

int catalog_describe(struct images *images, const char *id, Hedge__V1__ImageList *list, struct err *e)
{
    return db_query(images->store.reader, take_image, list, e,
                    "SELECT unpacked, id, manifest_digest, stored_at,"
                    " unpacked_size + (SELECT sum(size) FROM blobs WHERE id = images.id) FROM images"
                    " WHERE id = coalesce(?, id) ORDER BY stored_at DESC",
                    db_text(id));
}

static int add_usage(sqlite3_stmt *row, void *context, struct err *e)
{
    (void)e;
    Hedge__V1__StoreUsage *usage = context;
    usage->bytes += sqlite3_column_int64(row, 0);
    usage->files += sqlite3_column_int64(row, 1);
    return 0;
}

int catalog_measure(struct images *images, Hedge__V1__StoreUsage *usage, struct err *e)
{
    return db_query(images->store.reader, add_usage, usage, e,
                    "SELECT sum(size), count(*) FROM (SELECT DISTINCT digest, size FROM blobs)"
                    " UNION ALL SELECT sum(unpacked_size), count(*) FROM images");
}

int naming_check(const Hedge__V1__Naming *naming, struct err *e)
{
    if (naming->n_names + naming->n_repo_digests > IMAGE_NAMES_MAX)
        return err_set(e, E2BIG, "more than the limit of %d names for one image", IMAGE_NAMES_MAX);
    const char *name;
    for (size_t i = 0; (name = naming_at(naming, i)); i++) {
        if (!reference_is_full(name) || (i >= naming->n_names && !strchr(name, '@'))) {
            scoped_free char *shown = text_make_printable(xstrdup(name));
            return err_set(e, EINVAL, "\"%s\" is not a %s in full", shown,
                           i < naming->n_names ? "name" : "repo digest");
        }
    }
    return 0;
}

const char *naming_at(const Hedge__V1__Naming *naming, size_t index)
{
    if (index < naming->n_names)
        return naming->names[index];
    return index - naming->n_names < naming->n_repo_digests ? naming->repo_digests[index - naming->n_names]
                                                            : NULL;
}

Hedge__V1__ImageList *catalog_new_list(void)
{
    Hedge__V1__ImageList *list = xcalloc(1, sizeof *list);
    hedge__v1__image_list__init(list);
    return list;
}
