#include "lib/db.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "lib/text.h"

/* On a full disk, opening a database and deleting from it still take a little room. A file keeps that ready.
 */
#define RESERVE_SUFFIX "-reserve"
#define RESERVE_SIZE (2 * MIB)

static void keep_reserve(const char *path)
{
    scoped_free char *reserve = xasprintf("%s" RESERVE_SUFFIX, path);
    struct statvfs disk;
    if (statvfs(path, &disk) < 0 || disk.f_bavail * disk.f_frsize < 8 * RESERVE_SIZE)
        return;
    scoped_fd int fd = open(reserve, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    fallocate(fd, 0, 0, RESERVE_SIZE);
}

static void spend_reserve(const char *path)
{
    scoped_free char *reserve = xasprintf("%s" RESERVE_SUFFIX, path);
    unlink(reserve);
}

static int damage_error(const char *path, const char *damage, struct err *e)
{
    return err_set(e, EBADMSG,
                   "%s is damaged (%.200s), and is left as it is: see \"A damaged database\" in the manual",
                   path, damage);
}

static int db_error(sqlite3 *db, struct err *e)
{
    int code = sqlite3_errcode(db) == SQLITE_FULL ? ENOSPC : sqlite3_system_errno(db);
    const char *path = sqlite3_db_filename(db, "main");
    if (sqlite3_errcode(db) == SQLITE_CORRUPT || sqlite3_errcode(db) == SQLITE_NOTADB)
        return damage_error(path, sqlite3_errmsg(db), e);
    if (code == ENOSPC) {
        spend_reserve(path);
        return err_code(e, code, "write %s", path);
    }
    return err_set(e, EIO, "%s: %s", path ? path : "database", sqlite3_errmsg(db));
}

static int bind_value(sqlite3_stmt *statement, int index, const struct db_value *value)
{
    if (value->type == DB_INTEGER)
        return sqlite3_bind_int64(statement, index, value->integer);
    if (value->type == DB_TEXT)
        return sqlite3_bind_text(statement, index, value->data, -1, SQLITE_STATIC);
    return sqlite3_bind_blob64(statement, index, value->data, (sqlite3_uint64)value->integer, SQLITE_STATIC);
}

static void statement_finalize(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

int db_execute(sqlite3 *db, db_row_handler *handler, void *context, struct err *e, const char *sql,
               const struct db_value *values)
{
    scoped(statement_finalize) sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK)
        return db_error(db, e);
    for (int i = 0; values[i].type != DB_END; i++)
        if (bind_value(statement, i + 1, &values[i]) != SQLITE_OK)
            return db_error(db, e);
    int rows = 0, step = 0;
    for (; (step = sqlite3_step(statement)) == SQLITE_ROW; rows++)
        if (handler && handler(statement, context, e) < 0)
            return -1;
    return step == SQLITE_DONE ? rows : db_error(db, e);
}

int db_end(sqlite3 *db, int result, struct err *e)
{
    if (result >= 0 && db_run(db, e, "COMMIT") >= 0)
        return 0;
    sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
    return -1;
}

static int take_version(sqlite3_stmt *row, void *context, struct err *e)
{
    (void)e;
    *(int *)context = sqlite3_column_int(row, 0);
    return 0;
}

static int run_script(sqlite3 *db, const char *sql, struct err *e)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : db_error(db, e);
}

static int take_verdict(sqlite3_stmt *row, void *context, struct err *e)
{
    const char *verdict = (const char *)sqlite3_column_text(row, 0);
    return text_equal(verdict, "ok") ? 0 : damage_error(sqlite3_db_filename(context, "main"), verdict, e);
}

static int keep_copy(sqlite3 *db, struct err *e)
{
    scoped_free char *path = xasprintf("%s" DB_COPY_SUFFIX, sqlite3_db_filename(db, "main"));
    scoped_free char *partial = xasprintf("%s.new", path);
    unlink(partial);
    if (db_run(db, e, "VACUUM INTO ?", db_text(partial)) < 0)
        return -1;
    return rename(partial, path) < 0 ? err_sys(e, "make %s", path) : 0;
}

static int prepare(sqlite3 *db, const char *const *migrations, bool durable, struct err *e)
{
    int version = 0, newest = 0;
    while (migrations[newest])
        newest++;
    if (db_query(db, take_version, &version, e, "PRAGMA user_version") < 0)
        return -1;
    if (version < 0 || version > newest)
        return err_set(e, EINVAL, "%s has format %d, from a later release; this one reads up to format %d",
                       sqlite3_db_filename(db, "main"), version, newest);
    if (db_query(db, take_verdict, db, e, "PRAGMA integrity_check(1)") < 0 ||
        run_script(db, "PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON", e) < 0 ||
        run_script(db, durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL", e) < 0 ||
        (version > 0 && version < newest && keep_copy(db, e) < 0))
        return -1;
    if (version == newest)
        return 0;
    /* All or none, so that the next try copies the same format. */
    int result = run_script(db, "BEGIN", e);
    for (; result == 0 && version < newest; version++) {
        scoped_free char *script =
            xasprintf("%s; PRAGMA user_version = %d", migrations[version], version + 1);
        result = run_script(db, script, e);
    }
    return db_end(db, result, e);
}

/* SQLite takes an empty file for a new database. Ours are never empty, so that can only be damage. */
static int create_if_missing(const char *path, struct err *e)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return status.st_size ? 0 : damage_error(path, "it is empty", e);
    if (errno != ENOENT)
        return err_sys(e, "open %s", path);
    scoped_free char *partial = xasprintf("%s.new", path), *log = xasprintf("%s-wal", path);
    unlink(partial);
    unlink(log); /* of a database that was moved away */
    sqlite3 *db = NULL;
    int result = sqlite3_open(partial, &db) == SQLITE_OK
                     ? run_script(db, "PRAGMA journal_mode = WAL", e)
                     : err_set(e, EIO, "open %s: %s", path, sqlite3_errmsg(db));
    sqlite3_close(db);
    return result == 0 && rename(partial, path) < 0 ? err_sys(e, "make %s", path) : result;
}

static sqlite3 *open_once(const char *path, const char *const *migrations, bool durable, struct err *e)
{
    sqlite3 *db = NULL;
    if (create_if_missing(path, e) < 0)
        return NULL;
    if (sqlite3_open(path, &db) != SQLITE_OK)
        err_record(e, EIO, "open %s: %s", path, sqlite3_errmsg(db));
    else if (prepare(db, migrations, durable, e) == 0)
        return db;
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_close(db);
    return NULL;
}

sqlite3 *db_open(const char *path, const char *const *migrations, bool durable, struct err *e)
{
    sqlite3 *db = open_once(path, migrations, durable, e);
    if (!db && e->code == ENOSPC)
        db = open_once(path, migrations, durable, e);
    if (db)
        keep_reserve(path);
    return db;
}

int db_sync(sqlite3 *db, struct err *e)
{
    return run_script(db, "PRAGMA wal_checkpoint", e);
}
