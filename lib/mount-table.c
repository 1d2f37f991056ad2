#include "lib/mount-table.h"

#include <sys/sysmacros.h>

#include "lib/file.h"
#include "lib/text.h"

#define TABLE_SIZE_MAX (64 * MIB)

const char *path_below(const char *path, const char *directory)
{
    if (text_equal(directory, "/"))
        return text_equal(path, "/") ? "" : text_after(path, "/") ? path : NULL;
    const char *rest = text_after(path, directory);
    return rest && (!*rest || *rest == '/') ? rest : NULL;
}

char *path_extend(const char *directory, const char *rest)
{
    return xasprintf("%s%s", *rest && text_equal(directory, "/") ? "" : directory, rest);
}

/* The kernel writes a space, tab, line end or backslash as a backslash and three octal digits. */
static char *unescape(char *field)
{
    char *to = field;
    for (const char *from = field; *from; from++) {
        bool is_escape = *from == '\\' && strspn(from + 1, "01234567") >= 3;
        *to++ = (char)(is_escape ? (from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0') : *from);
        from += is_escape ? 3 : 0;
    }
    *to = '\0';
    return field;
}

static bool parse_line(char *line, struct mount_entry *entry)
{
    enum { ID, PARENT, DEVICE, ROOT, POINT, OPTIONS, FIXED_FIELDS };
    char *fields[FIXED_FIELDS], *end = NULL;
    for (size_t i = 0; i < FIXED_FIELDS; i++)
        if (!(fields[i] = strsep(&line, " ")))
            return false;
    unsigned long major = strtoul(fields[DEVICE], &end, 10);
    if (*end != ':')
        return false;
    *entry = (struct mount_entry){.id = strtoull(fields[ID], NULL, 10),
                                  .device = makedev(major, strtoul(end + 1, NULL, 10)),
                                  .root = unescape(fields[ROOT]),
                                  .point = unescape(fields[POINT])};
    for (const char *tag; (tag = strsep(&line, " ")) && !text_equal(tag, "-");)
        entry->propagates |= text_after(tag, "shared:") || text_after(tag, "master:");
    return (entry->type = strsep(&line, " ")) != NULL;
}

int mount_table_parse(struct mount_table *table, char *text, struct err *e)
{
    size_t lines = 1;
    for (const char *at = text; (at = strchr(at, '\n')); at++)
        lines++;
    *table = (struct mount_table){.entries = xcalloc(lines, sizeof *table->entries), .text = text};
    for (char *line; (line = strsep(&text, "\n")) && *line; table->count++)
        if (!parse_line(line, &table->entries[table->count]))
            return err_set(e, EBADMSG, "line %zu of the mount table is malformed", table->count + 1);
    return 0;
}

int mount_table_read(struct mount_table *table, struct err *e)
{
    char *text = file_read(AT_FDCWD, "/proc/self/mountinfo", TABLE_SIZE_MAX, NULL, e);
    return text ? mount_table_parse(table, text, e) : -1;
}

void mount_table_free(struct mount_table *table)
{
    free(table->entries);
    free(table->text);
    *table = (struct mount_table){0};
}

const struct mount_entry *mount_table_by_id(const struct mount_table *table, uint64_t id)
{
    for (size_t i = 0; i < table->count; i++)
        if (table->entries[i].id == id)
            return &table->entries[i];
    return NULL;
}

const struct mount_entry *mount_table_holder(const struct mount_table *table, const char *path)
{
    const struct mount_entry *holder = NULL;
    for (const struct mount_entry *mount = table->entries; mount < table->entries + table->count; mount++)
        if (path_below(path, mount->point) && (!holder || strlen(mount->point) >= strlen(holder->point)))
            holder = mount;
    return holder;
}

char *mount_entry_inner_path(const struct mount_entry *mount, const char *path)
{
    return path_extend(mount->root, path_below(path, mount->point) ?: "");
}
