/* zones.db as earlier releases left it. */
#include "daemon/records.h"
#include "daemon/volume/volumes.h"
#include "lib/db.h"
#include "lib/message.h"
#include "tests/unit/lib-testing.h"

#define WEB "11111111-2222-4333-8444-555555555555"
#define JOB "00000000-2222-4333-8444-555555555555"

/* The messages are bytes, not made from today's schema, so that a renumbered field shows too. */
#define ZONE_BLOB(id, rest) "CAST(x'0a24' || '" id "' || x'" rest "' AS BLOB)"
static const char *const format_1[] = {
    "CREATE TABLE zones (id TEXT PRIMARY KEY, info BLOB NOT NULL, uid INTEGER NOT NULL,"
    "  console_port INTEGER NOT NULL, heartbeat_ms INTEGER NOT NULL, last_container INTEGER NOT NULL,"
    "  removing INTEGER NOT NULL) STRICT;"
    "CREATE TABLE containers (zone TEXT NOT NULL REFERENCES zones ON DELETE CASCADE,"
    "  number INTEGER NOT NULL, info BLOB NOT NULL, step INTEGER NOT NULL, slot INTEGER NOT NULL,"
    "  image_offset INTEGER NOT NULL, image_size INTEGER NOT NULL, scratch_offset INTEGER NOT NULL,"
    "  scratch_size INTEGER NOT NULL, removing INTEGER NOT NULL, PRIMARY KEY (zone, number)) STRICT;"
    /* "web" runs as domain 7 in 64 MiB, and "job" has stopped. */
    "INSERT INTO zones VALUES ('" WEB "', " ZONE_BLOB(
        WEB,
        "1203776562180128073080808020") ", 70001, 2, 5000, 3, 0);"
                                        "INSERT INTO zones VALUES ('" JOB "', " ZONE_BLOB(
                                            JOB,
                                            "12036a6f621804") ", 70002, 0, 5000, 1, 1);"
                                                              /* "side" has exited with 3, and "main" runs sh.
                                                               */
                                                              "INSERT INTO containers VALUES ('" WEB
                                                              "', 3, x'0a047369646510022a0072020803', 5, 0, 0, 0, 0, 0, 1);"
                                                              "INSERT INTO containers VALUES ('" WEB
                                                              "', 2, x'0a046d61696e10012a040a027368', 2, 2,"
                                                              "  549755813888, 4096, 2199023255552, 8589934592, 0)",
    NULL,
};

static struct zoned zoned = {.settings = &(struct settings){.state_directory = "."}};
static struct err e;

/* These three stand in for the rest of zoned, and only keep what is loaded. */
struct zone *zone_new(struct zoned *owner, Hedge__V1__Zone *info)
{
    struct zone *zone = xmemdup(&(struct zone){.zoned = owner, .info = info}, sizeof *zone);
    TAILQ_INIT(&zone->containers);
    TAILQ_INIT(&zone->volumes);
    TAILQ_INSERT_TAIL(&owner->zones, zone, siblings);
    return zone;
}

struct container *container_new(struct zone *zone, Hedge__V1__Container *info, uint32_t number)
{
    struct container *container =
        xmemdup(&(struct container){.zone = zone, .info = info, .number = number}, sizeof *container);
    TAILQ_INSERT_TAIL(&zone->containers, container, siblings);
    return container;
}

struct volume *volume_new(struct zone *zone, Hedge__V1__Volume *info, uint32_t number)
{
    struct volume *volume =
        xmemdup(&(struct volume){.zone = zone, .info = info, .number = number}, sizeof *volume);
    TAILQ_INSERT_TAIL(&zone->volumes, volume, siblings);
    return volume;
}

#define free_all(list) \
    for (__typeof__(TAILQ_FIRST(list)) item = TAILQ_FIRST(list), next; item; item = next) { \
        next = TAILQ_NEXT(item, siblings); \
        message_free(item->info); \
        free(item); \
    }

static int close_records(void **state)
{
    (void)state;
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned.zones, siblings) {
        free_all(&zone->containers);
        free_all(&zone->volumes);
    }
    free_all(&zoned.zones);
    TAILQ_INIT(&zoned.zones);
    return sqlite3_close(pointer_take(zoned.db));
}

static struct zone *reopen(void)
{
    assert_int_equal(close_records(NULL), 0);
    if (records_open(&zoned, &e) < 0)
        fail_msg("%s", e.text);
    return TAILQ_FIRST(&zoned.zones);
}

static int write_format_1(void **state)
{
    (void)state;
    unlink("zones.db");
    zoned.db = db_open("zones.db", format_1, false, &e);
    return zoned.db ? 0 : -1;
}

static void format_1_keeps_its_zones_and_containers(void **state)
{
    (void)state;
    const struct zone *web = reopen(), *job = TAILQ_NEXT(web, siblings);
    assert_string_equal(web->info->id, WEB);
    assert_string_equal(web->info->name, "web");
    assert_true(web->info->state == ZONE_STATE(RUNNING) && web->info->domain == 7);
    assert_true(web->info->memory_bytes == 64 * MIB && !web->info->kept_open && !web->info->network);
    assert_true(web->uid == 70001 && web->console_port == 2 && web->heartbeat_ms == 5000);
    assert_true(web->last_container == 3 && !web->removing);
    assert_true(web->last_volume == 0 && TAILQ_EMPTY(&web->volumes));
    assert_true(job->info->state == ZONE_STATE(STOPPED) && job->removing && TAILQ_EMPTY(&job->containers));
    assert_null(TAILQ_NEXT(job, siblings));

    const struct container *first = TAILQ_FIRST(&web->containers), *side = TAILQ_NEXT(first, siblings);
    assert_string_equal(first->info->name, "main");
    assert_memory_equal(first->info->process->args[0].data, "sh", 2);
    assert_true(first->number == 2 && first->step == STEP_STARTED && first->slot == 2 && !first->removing);
    assert_true(first->image_extent.offset == 512 * GIB && first->image_extent.size == 4096);
    assert_true(first->scratch_extent.offset == 2048 * GIB && first->scratch_extent.size == 8 * GIB);
    assert_true(first->unread_segment == 0 && first->info->n_mounts == 0);
    assert_true(side->step == STEP_RELEASED && side->removing && side->info->exit->code == 3);
}

static void migrated_rows_take_what_is_new_and_go_with_their_zone(void **state)
{
    (void)state;
    struct zone *web = reopen();
    Hedge__V1__Volume info = HEDGE__V1__VOLUME__INIT;
    info.source = "/data";
    struct volume *volume = volume_new(web, message_copy(&info), ++web->last_volume);
    volume->slot = 66;
    TAILQ_FIRST(&web->containers)->unread_segment = 9;
    assert_int_equal(records_save_volume(volume, &e), 0);
    assert_int_equal(records_save_container(TAILQ_FIRST(&web->containers), &e), 0);
    assert_int_equal(records_save_zone(web, &e), 0);

    web = reopen();
    assert_true(web->last_volume == 1 && web->uid == 70001);
    assert_int_equal(TAILQ_FIRST(&web->containers)->unread_segment, 9);
    assert_int_equal(TAILQ_FIRST(&web->volumes)->slot, 66);
    assert_string_equal(TAILQ_FIRST(&web->volumes)->info->source, "/data");

    assert_int_equal(records_delete_zone(web, &e), 0);
    assert_int_equal(db_run(zoned.db, &e, "SELECT zone FROM containers UNION SELECT zone FROM volumes"), 0);
    assert_string_equal(reopen()->info->name, "job");
}

static void a_zone_is_warm_until_its_record_is_replaced(void **state)
{
    (void)state;
    struct zone *web = reopen();
    assert_false(web->warmth.is_warm);
    web->warmth.recipe = UINT64_MAX - 1;
    web->addons_extent = (struct extent){256 * GIB, 8192};
    assert_int_equal(records_save_warm_zone(web, &e), 0);
    web = reopen();
    assert_true(web->warmth.is_ready && web->warmth.recipe == UINT64_MAX - 1 &&
                web->addons_extent.size == 8192);

    assert_int_equal(records_delete_zone(web, &e) | records_save_zone(web, &e), 0);
    web = TAILQ_NEXT(reopen(), siblings);
    assert_string_equal(web->info->name, "web");
    assert_false(web->warmth.is_warm);
}

static void the_earlier_release_refuses_a_migrated_file(void **state)
{
    (void)state;
    reopen();
    assert_null(db_open("zones.db", format_1, false, &e));
    assert_contains(e.text, "format");
    assert_string_equal(reopen()->info->name, "web");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(format_1_keeps_its_zones_and_containers, write_format_1,
                                        close_records),
        cmocka_unit_test_setup_teardown(migrated_rows_take_what_is_new_and_go_with_their_zone, write_format_1,
                                        close_records),
        cmocka_unit_test_setup_teardown(a_zone_is_warm_until_its_record_is_replaced, write_format_1,
                                        close_records),
        cmocka_unit_test_setup_teardown(the_earlier_release_refuses_a_migrated_file, write_format_1,
                                        close_records),
    };
    return cmocka_run_group_tests_name("zoned-records", tests, scratch_enter, scratch_leave);
}
