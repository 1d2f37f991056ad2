#include "daemon/disk/writes.h"

#include <inttypes.h>
#include <string.h>

#include "lib/units.h"

#define OWNER "hedge"

enum { SECTOR = 512, LINE_SIZE_MAX = 160, WRITES_COLUMN = 5 };

static int count_in(const char *zone_id, struct extent extent, uint64_t area_size, unsigned *region,
                    struct err *e)
{
    scoped_free char *request = xasprintf("@stats_create %" PRIu64 "+%" PRIu64 " %" PRIu64 " " OWNER,
                                          extent.offset / SECTOR, extent.size / SECTOR, area_size / SECTOR);
    scoped_free char *answer = disk_message(zone_id, DISK_WRITES, request, LINE_SIZE_MAX, e);
    *region = answer ? (unsigned)strtoul(answer, NULL, 10) : 0;
    return answer ? 0 : -1;
}

/* The kernel counts in the order in which they were made, so the sum is never ahead of the areas. */
int writes_watch(const char *zone_id, struct extent extent, struct write_watch *watch, struct err *e)
{
    *watch = (struct write_watch){zone_id, .area_size = roundup(howmany(extent.size, WRITE_AREAS_MAX), MIB)};
    return count_in(zone_id, extent, watch->area_size, &watch->by_area, e) < 0
               ? -1
               : count_in(zone_id, extent, extent.size, &watch->altogether, e);
}

static int collect(const char *zone_id, unsigned region, bool *areas, size_t count, struct err *e)
{
    scoped_free char *request = xasprintf("@stats_print_clear %u", region);
    scoped_free char *lines = disk_message(zone_id, DISK_WRITES, request, count * LINE_SIZE_MAX, e);
    char *rest = lines;
    for (size_t area = 0; rest && *rest && area < count; area++) {
        char *line = strsep(&rest, "\n");
        for (int column = 0; column < WRITES_COLUMN; column++)
            strsep(&line, " ");
        areas[area] |= !line || *line != '0';
    }
    return lines ? 0 : -1;
}

int writes_collect(const struct write_watch *watch, bool areas[WRITE_AREAS_MAX], struct err *e)
{
    bool is_any = false;
    if (collect(watch->zone_id, watch->altogether, &is_any, 1, e) < 0)
        return -1;
    return is_any ? collect(watch->zone_id, watch->by_area, areas, WRITE_AREAS_MAX, e) : 0;
}

void writes_unwatch_all(const char *zone_id)
{
    struct err ignored; /* the disk may have gone, and they with it */
    scoped_free char *lines = disk_message(zone_id, DISK_WRITES, "@stats_list " OWNER,
                                           (size_t)2 * SLOT_COUNT * LINE_SIZE_MAX, &ignored);
    for (char *rest = lines; rest && *rest;) {
        scoped_free char *request = xasprintf("@stats_delete %lu", strtoul(strsep(&rest, "\n"), NULL, 10));
        free(disk_message(zone_id, DISK_WRITES, request, 0, &ignored));
    }
}
