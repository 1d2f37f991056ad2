#include "daemon/records.h"

#include "daemon/create.h"
#include "daemon/volume/volumes.h"
#include "lib/db.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/zone-network.h"

/* `info` is the API's Zone, Container or Volume message, whose fields are only ever added to. */
static const char *const migrations[] = {
    "CREATE TABLE zones (id TEXT PRIMARY KEY, info BLOB NOT NULL, uid INTEGER NOT NULL,"
    "  console_port INTEGER NOT NULL, heartbeat_ms INTEGER NOT NULL, last_container INTEGER NOT NULL,"
    "  removing INTEGER NOT NULL) STRICT;"
    "CREATE TABLE containers (zone TEXT NOT NULL REFERENCES zones ON DELETE CASCADE,"
    "  number INTEGER NOT NULL, info BLOB NOT NULL, step INTEGER NOT NULL, slot INTEGER NOT NULL,"
    "  image_offset INTEGER NOT NULL, image_size INTEGER NOT NULL, scratch_offset INTEGER NOT NULL,"
    "  scratch_size INTEGER NOT NULL, removing INTEGER NOT NULL, PRIMARY KEY (zone, number)) STRICT",

    "ALTER TABLE zones ADD last_volume INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE containers ADD unread_segment INTEGER NOT NULL DEFAULT 0;"
    "CREATE TABLE volumes (zone TEXT NOT NULL REFERENCES zones ON DELETE CASCADE,"
    "  number INTEGER NOT NULL, info BLOB NOT NULL, slot INTEGER NOT NULL, disk_offset INTEGER NOT NULL,"
    "  disk_size INTEGER NOT NULL, is_file INTEGER NOT NULL, digest INTEGER NOT NULL,"
    "  PRIMARY KEY (zone, number)) STRICT",

    "ALTER TABLE volumes ADD has_mounts INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE volumes ADD can_be_written INTEGER NOT NULL DEFAULT 0",

    "CREATE TABLE warm_zones (zone TEXT PRIMARY KEY REFERENCES zones ON DELETE CASCADE,"
    "  recipe INTEGER NOT NULL, addons_offset INTEGER NOT NULL, addons_size INTEGER NOT NULL) STRICT",

    /* An earlier release would take a sleeping zone for one whose domain has ended, and delete its files. */
    "SELECT 1",

    "CREATE TABLE arrivals (id TEXT PRIMARY KEY) STRICT",
    NULL,
};

static uint64_t column_number(sqlite3_stmt *row, int column)
{
    return (uint64_t)sqlite3_column_int64(row, column);
}

static int load_container(sqlite3_stmt *row, void *context, struct err *e)
{
    struct zone *zone = context;
    scoped_message Hedge__V1__Container *info = db_column_message(row, 0, &hedge__v1__container__descriptor);
    if (!info || !info->process || (info->state == CONTAINER_STATE(EXITED)) != (info->exit != NULL))
        return err_set(e, EBADMSG, "the record of a container of zone %s is damaged", zone->info->name);
    struct container *container = container_new(zone, pointer_take(info), (uint32_t)column_number(row, 1));
    container->step = (enum container_step)column_number(row, 2);
    container->slot = (uint32_t)column_number(row, 3);
    container->image_extent = (struct extent){column_number(row, 4), column_number(row, 5)};
    container->scratch_extent = (struct extent){column_number(row, 6), column_number(row, 7)};
    container->removing = column_number(row, 8);
    container->unread_segment = column_number(row, 9);
    return 0;
}

static int load_volume(sqlite3_stmt *row, void *context, struct err *e)
{
    struct zone *zone = context;
    Hedge__V1__Volume *info = db_column_message(row, 0, &hedge__v1__volume__descriptor);
    if (!info)
        return err_set(e, EBADMSG, "the record of a volume of zone %s is damaged", zone->info->name);
    struct volume *volume = volume_new(zone, info, (uint32_t)column_number(row, 1));
    volume->slot = (uint32_t)column_number(row, 2);
    volume->extent = (struct extent){column_number(row, 3), column_number(row, 4)};
    volume->is_file = column_number(row, 5);
    volume->digest = column_number(row, 6);
    volume->has_mounts = column_number(row, 7);
    volume->can_be_written = column_number(row, 8);
    return 0;
}

static int load_warmth(sqlite3_stmt *row, void *context, struct err *e)
{
    (void)e;
    struct zone *zone = context;
    zone->warmth = (struct warmth){.is_warm = true, .recipe = column_number(row, 0)};
    zone->warmth.is_ready = zone->warmth.recipe != 0;
    zone->addons_extent = (struct extent){column_number(row, 1), column_number(row, 2)};
    return 0;
}

static int load_zone(sqlite3_stmt *row, void *context, struct err *e)
{
    struct zoned *zoned = context;
    scoped_message Hedge__V1__Zone *info = db_column_message(row, 0, &hedge__v1__zone__descriptor);
    struct uuid uuid;
    if (!info || !uuid_read(info->id, &uuid))
        return err_set(e, EBADMSG, "the record of zone %s is damaged", sqlite3_column_text(row, 6));
    struct zone *zone = zone_new(zoned, pointer_take(info));
    zone->uid = (uint32_t)column_number(row, 1);
    zone->console_port = (uint32_t)column_number(row, 2);
    zone->heartbeat_ms = (uint32_t)column_number(row, 3);
    zone->last_container = (uint32_t)column_number(row, 4);
    zone->removing = column_number(row, 5);
    zone->last_volume = (uint32_t)column_number(row, 7);
    if (db_query(zoned->db, load_warmth, zone, e,
                 "SELECT recipe, addons_offset, addons_size FROM warm_zones WHERE zone = ?",
                 db_text(zone->info->id)) < 0 ||
        db_query(zoned->db, load_volume, zone, e,
                 "SELECT info, number, slot, disk_offset, disk_size, is_file, digest, has_mounts,"
                 " can_be_written FROM volumes WHERE zone = ? ORDER BY number",
                 db_text(zone->info->id)) < 0)
        return -1;
    return db_query(zoned->db, load_container, zone, e,
                    "SELECT info, number, step, slot, image_offset, image_size, scratch_offset, scratch_size,"
                    " removing, unread_segment FROM containers WHERE zone = ? ORDER BY number",
                    db_text(zone->info->id));
}

int records_open(struct zoned *zoned, struct err *e)
{
    /* A loss of power ends every zone anyway, so a start need not wait for the disk. */
    scoped_free char *path = xasprintf("%s/zones.db", zoned->settings->state_directory);
    zoned->db = db_open(path, migrations, false, e);
    if (!zoned->db)
        return -1;
    if (db_query(zoned->db, load_zone, zoned, e,
                 "SELECT info, uid, console_port, heartbeat_ms, last_container, removing, id, last_volume"
                 " FROM zones ORDER BY rowid") < 0)
        return err_wrap(e, "read %s", path);
    return 0;
}

int records_save_zone(const struct zone *zone, struct err *e)
{
    ProtobufCBinaryData info = message_pack(zone->info);
    scoped_free uint8_t *packed = info.data;
    return db_run(zone->zoned->db, e,
                  "INSERT INTO zones VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE"
                  " SET info = ?2, console_port = ?4, heartbeat_ms = ?5,"
                  " last_container = ?6, removing = ?7, last_volume = ?8",
                  db_text(zone->info->id), db_blob(packed, info.len), db_integer(zone->uid),
                  db_integer(zone->console_port), db_integer(zone->heartbeat_ms),
                  db_integer(zone->last_container), db_integer(zone->removing),
                  db_integer(zone->last_volume));
}

int records_save_warm_zone(const struct zone *zone, struct err *e)
{
    sqlite3 *db = zone->zoned->db;
    if (db_run(db, e, "BEGIN") < 0)
        return -1;
    bool failed = records_save_zone(zone, e) < 0 ||
                  db_run(db, e, "INSERT OR REPLACE INTO warm_zones VALUES (?, ?, ?, ?)",
                         db_text(zone->info->id), db_integer(zone->warmth.recipe),
                         db_integer(zone->addons_extent.offset), db_integer(zone->addons_extent.size)) < 0;
    return db_end(db, failed ? -1 : 0, e);
}

/* An environment holds secrets, and kubelet puts them in arguments too. Only a restart needs them again. */
static ProtobufCBinaryData pack_container(const struct container *container)
{
    const Hedge__V1__Zone *zone = container->zone->info;
    Hedge__V1__Container info = *container->info;
    Hedge__V1__Process process = *info.process;
    info.process = &process;
    if (!zone->restart ||
        !(text_equal(info.name, FIRST_CONTAINER) || text_equal(info.name, PREVIOUS_CONTAINER)))
        process.n_env = 0;
    if (zone->kept_open)
        process.n_args = MIN(process.n_args, 1);
    return message_pack(&info);
}

int records_save_container(const struct container *container, struct err *e)
{
    ProtobufCBinaryData info = pack_container(container);
    scoped_free uint8_t *packed = info.data;
    return db_run(container->zone->zoned->db, e,
                  "INSERT OR REPLACE INTO containers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  db_text(container->zone->info->id), db_integer(container->number),
                  db_blob(packed, info.len), db_integer(container->step), db_integer(container->slot),
                  db_integer(container->image_extent.offset), db_integer(container->image_extent.size),
                  db_integer(container->scratch_extent.offset), db_integer(container->scratch_extent.size),
                  db_integer(container->removing), db_integer(container->unread_segment));
}

int records_save_volume(const struct volume *volume, struct err *e)
{
    ProtobufCBinaryData info = message_pack(volume->info);
    scoped_free uint8_t *packed = info.data;
    return db_run(volume->zone->zoned->db, e,
                  "INSERT OR REPLACE INTO volumes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  db_text(volume->zone->info->id), db_integer(volume->number), db_blob(packed, info.len),
                  db_integer(volume->slot), db_integer(volume->extent.offset),
                  db_integer(volume->extent.size), db_integer(volume->is_file), db_integer(volume->digest),
                  db_integer(volume->has_mounts), db_integer(volume->can_be_written));
}

void records_note_zone(const struct zone *zone)
{
    struct err e;
    if (records_save_zone(zone, &e) < 0)
        log_error("save zone %s: %s", zone->info->name, e.text);
}

void records_note_container(const struct container *container)
{
    struct err e;
    if (records_save_container(container, &e) < 0)
        log_error("save container %s/%s: %s", container->zone->info->name, container->info->name, e.text);
}

void records_note_volume(const struct volume *volume)
{
    struct err e;
    if (records_save_volume(volume, &e) < 0)
        log_error("save a volume of zone %s: %s", volume->zone->info->name, e.text);
}

int records_delete_zone(const struct zone *zone, struct err *e)
{
    return db_run(zone->zoned->db, e, "DELETE FROM zones WHERE id = ?", db_text(zone->info->id));
}

int records_delete_container(const struct container *container, struct err *e)
{
    return db_run(container->zone->zoned->db, e, "DELETE FROM containers WHERE zone = ? AND number = ?",
                  db_text(container->zone->info->id), db_integer(container->number));
}

int records_delete_volume(const struct volume *volume, struct err *e)
{
    return db_run(volume->zone->zoned->db, e, "DELETE FROM volumes WHERE zone = ? AND number = ?",
                  db_text(volume->zone->info->id), db_integer(volume->number));
}

int records_save_arrival(const struct zone *zone, const char *migration, struct err *e)
{
    enum { REMEMBERED = 100000 };
    sqlite3 *db = zone->zoned->db;
    if (db_run(db, e, "BEGIN") < 0)
        return -1;
    const char *pod = zone->info->taken_over_at ? cni_argument(zone->info->network, "K8S_POD_UID") : NULL;
    bool failed = records_save_zone(zone, e) < 0 ||
                  (pod && db_run(db, e, "REPLACE INTO arrivals VALUES ('pod ' || ?)", db_text(pod)) < 0) ||
                  db_run(db, e, "INSERT INTO arrivals VALUES (?)", db_text(migration)) < 0 ||
                  db_run(db, e, "DELETE FROM arrivals WHERE rowid <= last_insert_rowid() - ?",
                         db_integer(REMEMBERED)) < 0;
    return db_end(db, failed ? -1 : 0, e);
}

int records_find_arrival(const struct zoned *zoned, const char *migration, struct err *e)
{
    return db_run(zoned->db, e, "SELECT 1 FROM arrivals WHERE id = ?", db_text(migration));
}
