#include "daemon/kept-consoles.h"

#include <glob.h>
#include <sys/stat.h>

#include "daemon/warden/log.h"
#include "lib/byte-queue.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/units.h"

#define TEXT_MAX (256 * KIB)
enum { FILES_MAX = 1000 };

struct kept {
    const char *path;
    uint64_t size, time;
};

static char *directory_of(const struct zoned *zoned)
{
    return xasprintf("%s/logs/consoles", zoned->settings->state_directory);
}

static int compare_ages(const void *a, const void *b)
{
    uint64_t first = ((const struct kept *)a)->time, second = ((const struct kept *)b)->time;
    return (first < second) - (first > second);
}

/* Newest first, one for each of the paths that `found` gets. */
static struct kept *list(const char *directory, glob_t *found)
{
    scoped_free char *pattern = xasprintf("%s/*.log", directory);
    glob(pattern, GLOB_NOSORT, NULL, found);
    struct kept *all = xcalloc(found->gl_pathc + 1, sizeof *all);
    for (size_t i = 0; i < found->gl_pathc; i++) {
        struct stat status = {0};
        stat(found->gl_pathv[i], &status);
        all[i] = (struct kept){found->gl_pathv[i], (uint64_t)status.st_size,
                               (uint64_t)status.st_mtim.tv_sec * NS_PER_S + (uint64_t)status.st_mtim.tv_nsec};
    }
    qsort(all, found->gl_pathc, sizeof *all, compare_ages);
    return all;
}

static void make_room(const char *directory, uint64_t limit)
{
    scoped(globfree) glob_t found = {0};
    scoped_free struct kept *all = list(directory, &found);
    uint64_t total = 0;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if ((total += all[i].size) > limit || i >= FILES_MAX)
            unlink(all[i].path);
}

/* Its end, as lines that are safe to show. */
static char *read_console(const struct zone *zone)
{
    struct err ignored; /* what can be read is kept */
    scoped(byte_queue_clear) struct byte_queue said = {0};
    struct log_reader *reader = log_reader_open(zone->log_directory, LOG_CONSOLE, 0, &ignored);
    struct log_record record;
    for (size_t read = 0;
         reader && read < 2 * LOG_CONSOLE_LIMIT && log_reader_next(reader, &record, &ignored) > 0;
         read += record.size + 1)
        if (record.kind == LOG_STDOUT)
            byte_queue_add(&said, record.data, record.size);
    log_reader_close(reader);
    char *text = xcalloc(MIN(said.size, TEXT_MAX) + 1, 1), *end = text, *line = text;
    for (size_t i = said.size - MIN(said.size, TEXT_MAX); i < said.size; i++)
        if (said.data[i] == '\n') {
            text_make_printable(line);
            *end++ = '\n';
            line = end;
        } else if (said.data[i] && said.data[i] != '\r') {
            *end++ = said.data[i];
        }
    text_make_printable(line);
    return text;
}

void kept_consoles_add(const struct zone *zone)
{
    uint64_t limit = zone->zoned->settings->zones.kept_consoles;
    scoped_free char *said = limit && zone->log_directory >= 0 ? read_console(zone) : NULL;
    if (!said || !*said)
        return;
    const Hedge__V1__Zone *info = zone->info;
    const char *pod = zone_pod_name(zone);
    scoped_free char *heading =
        xasprintf("-- zone %s%s%s%s%s: %s", info->name, *pod ? " of pod " : "", zone_pod_namespace(zone),
                  *pod ? "/" : "", pod, *info->reason ? info->reason : "it ended");
    scoped_free char *text = xasprintf("%s\n%s", text_make_printable(heading), said);
    scoped_free char *directory = directory_of(zone->zoned);
    scoped_free char *path = xasprintf("%s/%s_%s.log", directory, info->id, info->name);
    struct err e;
    if (dir_make(directory, 0700, &e) < 0 || file_replace(path, text, strlen(text), 0600, &e) < 0)
        log_warning("keep the console of zone %s: %s", info->name, e.text);
    make_room(directory, limit);
}

char *kept_consoles_read(const struct zoned *zoned, const char *zone)
{
    struct err ignored; /* then there is none */
    scoped_free char *directory = directory_of(zoned);
    scoped_free char *as_id = xasprintf("%s_", zone), *as_name = xasprintf("_%s.log", zone);
    scoped(globfree) glob_t found = {0};
    scoped_free struct kept *all = list(directory, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *file = strrchr(all[i].path, '/') + 1, *name = strchrnul(file, '_');
        if (text_after(file, as_id) || text_equal(name, as_name))
            return file_read(AT_FDCWD, all[i].path, 2 * TEXT_MAX, NULL, &ignored);
    }
    return NULL;
}
