#include "cri/store.h"

#include "lib/db.h"
#include "lib/log.h"
#include "lib/message.h"

/* `record` is a message of proto/cri-store.proto. */
static const char *const migrations[] = {
    "CREATE TABLE pods (id TEXT PRIMARY KEY, record BLOB NOT NULL) STRICT;"
    "CREATE TABLE containers (id TEXT PRIMARY KEY, pod TEXT NOT NULL REFERENCES pods ON DELETE CASCADE,"
    "  record BLOB NOT NULL) STRICT",
    NULL,
};

/* One row must not cost the node its runtime. kubelet replaces what it misses, and tracker.c removes the
 * zone. */
static int pass_over(sqlite3_stmt *row, const char *kind)
{
    log_error("the record of %s %s is damaged, and is passed over", kind, sqlite3_column_text(row, 0));
    return 0;
}

static int load_container(sqlite3_stmt *row, void *context, struct err *e)
{
    (void)e;
    scoped_message Hedge__Cri__Container *record =
        db_column_message(row, 1, &hedge__cri__container__descriptor);
    if (!record || !record->config || !record->config->metadata || !record->config->image)
        return pass_over(row, "container");
    container_new(context, pointer_take(record));
    return 0;
}

static int load_pod(sqlite3_stmt *row, void *context, struct err *e)
{
    struct cri *cri = context;
    scoped_message Hedge__Cri__Pod *record = db_column_message(row, 1, &hedge__cri__pod__descriptor);
    if (!record || !record->config || !record->config->metadata)
        return pass_over(row, "pod");
    struct pod *pod = pod_new(cri, pointer_take(record));
    return db_query(cri->db, load_container, pod, e,
                    "SELECT id, record FROM containers WHERE pod = ? ORDER BY rowid",
                    db_text(pod->record->id));
}

int store_open(struct cri *cri, struct err *e)
{
    /* A loss of power ends every pod anyway, so a start need not wait for the disk. */
    scoped_free char *path = xasprintf("%s/cri.db", cri->settings->state_directory);
    cri->db = db_open(path, migrations, false, e);
    if (!cri->db)
        return -1;
    if (db_query(cri->db, load_pod, cri, e, "SELECT id, record FROM pods ORDER BY rowid") < 0)
        return err_wrap(e, "read %s", path);
    return 0;
}

int store_save_pod(const struct pod *pod, struct err *e)
{
    ProtobufCBinaryData record = message_pack(pod->record);
    scoped_free uint8_t *packed = record.data;
    return db_run(pod->cri->db, e, "INSERT INTO pods VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2",
                  db_text(pod->record->id), db_blob(packed, record.len));
}

int store_save_container(const struct container *container, struct err *e)
{
    ProtobufCBinaryData record = message_pack(container->record);
    scoped_free uint8_t *packed = record.data;
    return db_run(container->pod->cri->db, e,
                  "INSERT INTO containers VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?3",
                  db_text(container->record->id), db_text(container->pod->record->id),
                  db_blob(packed, record.len));
}

void store_note_pod(const struct pod *pod)
{
    struct err e;
    if (store_save_pod(pod, &e) < 0)
        log_error("save pod %s: %s", pod->record->id, e.text);
}

void store_note_container(const struct container *container)
{
    struct err e;
    if (store_save_container(container, &e) < 0)
        log_error("save container %s: %s", container->record->id, e.text);
}

void store_delete_pod(const struct pod *pod)
{
    struct err e;
    if (db_run(pod->cri->db, &e, "DELETE FROM pods WHERE id = ?", db_text(pod->record->id)) < 0)
        log_error("delete pod %s: %s", pod->record->id, e.text);
}

void store_delete_container(const struct container *container)
{
    struct err e;
    if (db_run(container->pod->cri->db, &e, "DELETE FROM containers WHERE id = ?",
               db_text(container->record->id)) < 0)
        log_error("delete container %s: %s", container->record->id, e.text);
}
