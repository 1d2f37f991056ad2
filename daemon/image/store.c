#include "daemon/image/store.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

enum { BUSY_TIMEOUT_MS = 1000 };

static const char *const migrations[] = {
    "CREATE TABLE images (id TEXT PRIMARY KEY, manifest_digest TEXT NOT NULL, stored_at INTEGER NOT NULL,"
    "  unwanted_since INTEGER NOT NULL DEFAULT 0, unpacked BLOB NOT NULL);"
    "CREATE TABLE names (name TEXT PRIMARY KEY, id TEXT NOT NULL REFERENCES images ON DELETE CASCADE,"
    "  builtin INTEGER NOT NULL);"
    "CREATE INDEX names_by_id ON names (id);"
    "CREATE TABLE blobs (digest TEXT NOT NULL, id TEXT NOT NULL REFERENCES images ON DELETE CASCADE,"
    "  PRIMARY KEY (digest, id));"
    "CREATE TABLE builtin_names (name TEXT PRIMARY KEY);"
    "CREATE TABLE builtin_archives (file TEXT PRIMARY KEY, stamp TEXT NOT NULL)",

    "CREATE TABLE repo_digests (name TEXT PRIMARY KEY, id TEXT NOT NULL REFERENCES images ON DELETE CASCADE);"
    "CREATE INDEX repo_digests_by_id ON repo_digests (id);"
    "CREATE INDEX blobs_by_id ON blobs (id);"
    "ALTER TABLE blobs ADD size INTEGER;"
    "ALTER TABLE images ADD unpacked_size INTEGER;"
    "ALTER TABLE names ADD named_at INTEGER NOT NULL DEFAULT 0;"
    "UPDATE names SET named_at = (SELECT stored_at FROM images WHERE id = names.id) WHERE NOT builtin",
    NULL,
};

static struct store *lock(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    return store;
}

static void unlock(struct store **store)
{
    pthread_mutex_unlock(&(*store)->lock);
}

/* Deletes the files for whose digest `query` gives no row. */
static void collect_in(struct store *store, int directory, const char *query)
{
    struct dirent **entries = NULL;
    int count = scandirat(directory, ".", &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        scoped_free struct dirent *entry = entries[i];
        char digest[DIGEST_SIZE];
        snprintf(digest, sizeof digest, "sha256:%s", entry->d_name);
        struct err e;
        if (entry->d_name[0] != '.' && db_run(store->writer, &e, query, db_text(digest)) == 0 &&
            unlinkat(directory, entry->d_name, 0) < 0)
            log_warning("delete %s from the image store: %m", entry->d_name);
    }
    free(entries);
}

static void collect_garbage(struct store *store)
{
    collect_in(store, store->blobs_fd, "SELECT 1 FROM blobs WHERE digest = ?");
    collect_in(store, store->unpacked_fd, "SELECT 1 FROM images WHERE id = ?");
}

static int64_t file_size(int directory, const char *name)
{
    struct stat status;
    return fstatat(directory, name, &status, 0) == 0 ? status.st_size : 0;
}

static int measure_blob(sqlite3_stmt *row, void *context, struct err *e)
{
    const struct store *store = context;
    scoped_free char *digest = xstrdup((const char *)sqlite3_column_text(row, 0));
    return db_run(store->writer, e, "UPDATE blobs SET size = ? WHERE digest = ?",
                  db_integer(file_size(store->blobs_fd, digest_hex(digest))), db_text(digest));
}

static int measure_products(sqlite3_stmt *row, void *context, struct err *e)
{
    const struct store *store = context;
    scoped_free char *id = xstrdup((const char *)sqlite3_column_text(row, 0));
    int64_t size = 0;
    for (enum product product = 0; product < PRODUCT_COUNT; product++)
        size += file_size(store->unpacked_fd, product_name(id, product).text);
    return db_run(store->writer, e, "UPDATE images SET unpacked_size = ? WHERE id = ?", db_integer(size),
                  db_text(id));
}

/* Sizes are recorded so that the event loop need not ask the disk. Format 1 had none. */
static int measure_new_files(struct store *store, struct err *e)
{
    if (db_query(store->writer, measure_blob, store, e, "SELECT digest FROM blobs WHERE size IS NULL") < 0)
        return -1;
    return db_query(store->writer, measure_products, store, e,
                    "SELECT id FROM images WHERE unpacked_size IS NULL");
}

static int open_subdirectory(const struct store *store, const char *name, struct err *e)
{
    scoped_free char *path = xasprintf("%s/%s", store->directory, name);
    if (dir_make(path, 0700, e) < 0)
        return -1;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? err_sys(e, "open %s", path) : fd;
}

int store_open(struct store *store, const char *state_directory, struct err *e)
{
    *store = (struct store){.directory = xasprintf("%s/images", state_directory)};
    pthread_mutex_init(&store->lock, NULL);
    scoped_free char *database = xasprintf("%s/images.db", store->directory);
    scoped_free char *staging = xasprintf("%s/staging", store->directory);
    if ((store->blobs_fd = open_subdirectory(store, "blobs/sha256", e)) < 0 ||
        (store->unpacked_fd = open_subdirectory(store, "unpacked", e)) < 0 ||
        !(store->writer = db_open(database, migrations, true, e)) ||
        !(store->reader = db_open(database, migrations, true, e)) || tree_remove(staging, e) < 0 ||
        dir_make(staging, 0700, e) < 0)
        return -1;
    sqlite3_busy_timeout(store->reader, BUSY_TIMEOUT_MS);
    sqlite3_busy_timeout(store->writer, BUSY_TIMEOUT_MS);
    collect_garbage(store);
    return db_run(store->writer, e, "BEGIN") < 0 ? -1 : db_end(store->writer, measure_new_files(store, e), e);
}

static int is_stored(struct store *store, const char *id, struct err *e)
{
    return db_run(store->writer, e, "SELECT 1 FROM images WHERE id = ?", db_text(id));
}

int store_lend(struct store *store, const Hedge__Image__Contents *contents, int staging_fd, struct err *e)
{
    scoped(unlock) struct store *locked = lock(store);
    int stored = is_stored(locked, contents->id, e);
    const char *digest = NULL;
    for (size_t i = 0; stored == 0 && (digest = contents_blob(contents, i)); i++)
        if (linkat(store->blobs_fd, digest_hex(digest), staging_fd, digest_hex(digest), 0) < 0 &&
            errno != ENOENT && errno != EEXIST)
            return err_sys(e, "stage %s", digest);
    return stored;
}

static int keep_file(int staging_fd, const char *name, int directory, struct err *e)
{
    if (linkat(staging_fd, name, directory, name, 0) < 0 && errno != EEXIST)
        return err_sys(e, "store %s", name);
    return 0;
}

static int add_image(struct store *store, const struct arrival *arrival, int staging_fd, struct err *e)
{
    const Hedge__Image__Contents *contents = arrival->contents;
    int stored = is_stored(store, contents->id, e);
    if (stored != 0)
        return stored;
    if (!arrival->unpacked)
        return err_set(e, EAGAIN, "the image was removed in the meantime; try again");
    ProtobufCBinaryData packed = message_pack(arrival->unpacked);
    scoped_free uint8_t *unpacked = packed.data;
    if (db_run(store->writer, e,
               "INSERT INTO images (id, manifest_digest, stored_at, unpacked) VALUES (?, ?, ?, ?)",
               db_text(contents->id), db_text(contents->manifest_digest), db_integer(realtime_ns()),
               db_blob(unpacked, packed.len)) < 0)
        return -1;
    const char *digest = NULL;
    for (size_t i = 0; (digest = contents_blob(contents, i)); i++)
        if (keep_file(staging_fd, digest_hex(digest), store->blobs_fd, e) < 0 ||
            db_run(store->writer, e, "INSERT OR IGNORE INTO blobs (digest, id) VALUES (?, ?)",
                   db_text(digest), db_text(contents->id)) < 0)
            return -1;
    for (enum product product = 0; product < PRODUCT_COUNT; product++)
        if (product_exists(arrival->unpacked, product) &&
            keep_file(staging_fd, product_name(contents->id, product).text, store->unpacked_fd, e) < 0)
            return -1;
    return 0;
}

static int disown_if_nameless(struct store *store, const char *id, struct err *e)
{
    return db_run(store->writer, e,
                  "UPDATE images SET unwanted_since = ?2"
                  " WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM names WHERE id = ?1)",
                  db_text(id), db_integer(realtime_ns()));
}

static int copy_id(sqlite3_stmt *row, void *id, struct err *e)
{
    (void)e;
    snprintf(id, DIGEST_SIZE, "%s", sqlite3_column_text(row, 0));
    return 0;
}

/* Returns 1 if the user has given a built-in image's name to another image, or removed it. */
static int user_has_claimed(struct store *store, const char *name, struct err *e)
{
    return db_run(store->writer, e,
                  "SELECT 1 WHERE NOT coalesce((SELECT builtin FROM names WHERE name = ?1),"
                  " NOT EXISTS (SELECT 1 FROM builtin_names WHERE name = ?1))",
                  db_text(name));
}

static int add_name(struct store *store, const char *name, const char *id, bool builtin, struct err *e)
{
    sqlite3 *db = store->writer;
    int claimed = builtin ? user_has_claimed(store, name, e) : 0;
    if (claimed < 0 ||
        (builtin && db_run(db, e, "INSERT OR IGNORE INTO builtin_names VALUES (?)", db_text(name)) < 0))
        return -1;
    if (claimed)
        return 0;
    char former[DIGEST_SIZE] = "";
    if (db_query(db, copy_id, former, e, "SELECT id FROM names WHERE name = ?", db_text(name)) < 0 ||
        db_run(db, e, "INSERT OR REPLACE INTO names VALUES (?, ?, ?, ?)", db_text(name), db_text(id),
               db_integer(builtin), db_integer(builtin ? 0 : realtime_ns())) < 0)
        return -1;
    return disown_if_nameless(store, former, e);
}

static int add_arrival(struct store *store, const struct arrival *arrival, int staging_fd, bool builtin,
                       struct err *e)
{
    const Hedge__Image__Contents *contents = arrival->contents;
    if (add_image(store, arrival, staging_fd, e) < 0 ||
        db_run(store->writer, e, "UPDATE images SET unwanted_since = 0 WHERE id = ?", db_text(contents->id)) <
            0)
        return -1;
    for (size_t i = 0; i < contents->n_names; i++)
        if (add_name(store, contents->names[i], contents->id, builtin, e) < 0)
            return -1;
    for (size_t i = 0; arrival->naming && i < arrival->naming->n_repo_digests; i++)
        if (db_run(store->writer, e, "INSERT OR REPLACE INTO repo_digests VALUES (?, ?)",
                   db_text(arrival->naming->repo_digests[i]), db_text(contents->id)) < 0)
            return -1;
    return builtin ? disown_if_nameless(store, contents->id, e) : 0;
}

int store_add(struct store *store, const struct arrival *arrivals, size_t count, int staging_fd, bool builtin,
              struct err *e)
{
    scoped(unlock) struct store *locked = lock(store);
    int result = db_run(locked->writer, e, "BEGIN");
    for (size_t i = 0; result >= 0 && i < count; i++)
        result = add_arrival(store, &arrivals[i], staging_fd, builtin, e);
    if (result >= 0)
        result = measure_new_files(store, e);
    if (result >= 0 && (fsync(store->blobs_fd) < 0 || fsync(store->unpacked_fd) < 0))
        result = err_sys(e, "sync %s", store->directory);
    if (db_end(store->writer, result, e) == 0)
        return 0;
    collect_garbage(store);
    return -1;
}

int store_unname(struct store *store, const char *id, const char *name, struct err *e)
{
    scoped(unlock) struct store *locked = lock(store);
    sqlite3 *db = locked->writer;
    bool failed = db_run(db, e, "BEGIN") < 0 ||
                  db_run(db, e, "DELETE FROM names WHERE id = ? AND name = coalesce(?, name)", db_text(id),
                         db_text(name)) < 0 ||
                  disown_if_nameless(store, id, e) < 0;
    return db_end(db, failed ? -1 : 0, e);
}

int store_delete(struct store *store, const char *id, int64_t unwanted_since, struct err *e)
{
    scoped(unlock) struct store *locked = lock(store);
    if (db_run(locked->writer, e, "DELETE FROM images WHERE id = ? AND unwanted_since = ?", db_text(id),
               db_integer(unwanted_since)) < 0)
        return -1;
    collect_garbage(store);
    return 0;
}
