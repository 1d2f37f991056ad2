/* SQLite, with a versioned schema and with every value bound, never pasted. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <sqlite3.h>

#include "lib/base.h"

struct db_value {
    enum { DB_END, DB_INTEGER, DB_TEXT, DB_BLOB } type;
    int64_t integer; /* or a blob's size */
    const void *data;
};

#define db_integer(value) ((struct db_value){DB_INTEGER, (int64_t)(value), NULL})
#define db_text(value) ((struct db_value){DB_TEXT, 0, (value)})
#define db_blob(data, size) ((struct db_value){DB_BLOB, (int64_t)(size), (data)})

/* `migrations[n]` is the SQL that takes format n to n + 1, and the list ends with NULL. A database from a
 * later release is refused and left alone, and so is a damaged one (EBADMSG). Commits survive a crash of the
 * process; with `durable`, also a loss of power, which otherwise may take the newest ones but damages
 * nothing. */
sqlite3 *db_open(const char *path, const char *const *migrations, bool durable, struct err *e);

/* Before a migration, the database is copied to its name with this after it. */
#define DB_COPY_SUFFIX ".before-migration"

/* Makes the commits so far survive a loss of power. */
int db_sync(sqlite3 *db, struct err *e);

typedef int db_row_handler(sqlite3_stmt *row, void *context, struct err *e);
int db_execute(sqlite3 *db, db_row_handler *handler, void *context, struct err *e, const char *sql,
               const struct db_value *values);

/* One statement and its values: db_run(db, e, "DELETE FROM t WHERE id = ?", db_text(id)).
 * db_query calls `handler` for each row, and returns how many there were. */
#define db_query(db, handler, context, e, sql, ...) \
    db_execute(db, handler, context, e, sql, (const struct db_value[]){{0}, ##__VA_ARGS__, {0}} + 1)
#define db_run(db, e, sql, ...) db_query(db, NULL, NULL, e, sql, ##__VA_ARGS__)

/* The message in a blob, for the caller to free, or NULL if it is not valid. */
static inline void *db_column_message(sqlite3_stmt *row, int column, const ProtobufCMessageDescriptor *type)
{
    const void *data = sqlite3_column_blob(row, column);
    return protobuf_c_message_unpack(type, NULL, (size_t)sqlite3_column_bytes(row, column), data);
}

/* Commits if `result` is not negative, else rolls back. Ends a transaction that "BEGIN" started. */
int db_end(sqlite3 *db, int result, struct err *e);
