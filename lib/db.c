#include "lib/db.h"

static int db_error(sqlite3 *db, struct err *e)
{
    int code = sqlite3_errcode(db) == SQLITE_FULL ? ENOSPC : sqlite3_system_errno(db);
    const char *path = sqlite3_db_filename(db, "main");
    if (code == ENOSPC)
        return err_code(e, code, "write %s", path);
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
    if (run_script(db, "PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON", e) < 0 ||
        run_script(db, durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL", e) < 0)
        return -1;
    for (; version < newest; version++) {
        scoped_free char *script =
            xasprintf("BEGIN; %s; PRAGMA user_version = %d", migrations[version], version + 1);
        if (db_end(db, run_script(db, script, e), e) < 0)
            return -1;
    }
    return 0;
}

sqlite3 *db_open(const char *path, const char *const *migrations, bool durable, struct err *e)
{
    sqlite3 *db = NULL;
    if (sqlite3_open(path, &db) != SQLITE_OK)
        err_record(e, EIO, "open %s: %s", path, sqlite3_errmsg(db));
    else if (prepare(db, migrations, durable, e) == 0)
        return db;
    sqlite3_close(db);
    return NULL;
}
