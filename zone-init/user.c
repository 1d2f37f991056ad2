#include "zone-init/user.h"

#include <limits.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/text.h"
#include "lib/units.h"

enum { NAME = 0, ID = 2, PASSWD_GID = 3, PASSWD_HOME = 5, GROUP_MEMBERS = 3, FIELDS = 7 };

/* The image decides what is at that path: it may be a FIFO, a device, or a file in /proc that never ends. */
static char *read_table(const char *etc, const char *name, struct err *e)
{
    scoped_free char *path = xasprintf("%s/%s", etc, name);
    scoped_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ENXIO || errno == EACCES)
            return xstrdup("");
        err_record_errno(e, errno, "open %s", path);
        return NULL;
    }
    size_t size = S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    if (size > USER_FILE_MAX) {
        err_record(e, EFBIG, "%s is larger than the limit of %s", path, size_format(USER_FILE_MAX).text);
        return NULL;
    }
    scoped_free char *text = xcalloc(size + 1, 1);
    if (read_full(fd, text, size) < 0) {
        err_record_errno(e, errno, "read %s", path);
        return NULL;
    }
    return pointer_take(text);
}

static bool id_parse(const char *text, uint32_t *id)
{
    uint64_t value;
    struct err ignored;
    if (*text < '0' || *text > '9' || number_parse(text, 0, INT32_MAX, &value, &ignored) < 0)
        return false;
    *id = (uint32_t)value;
    return true;
}

static char *trim(char *line)
{
    static const char space[] = " \t\r";
    line += strspn(line, space);
    for (size_t length = strlen(line); length && strchr(space, line[length - 1]); length--)
        line[length - 1] = '\0';
    return line;
}

struct entry {
    char *fields[FIELDS];
    uint32_t id;
};

/* Cuts the next entry off `*rest`. A line without a valid id is none: it must not be taken for root. */
static bool next_entry(char **rest, struct entry *entry)
{
    while (*rest) {
        char *line = trim(strsep(rest, "\n"));
        for (size_t i = 0; i < FIELDS; i++)
            entry->fields[i] = line ? strsep(&line, ":") : "";
        if (entry->fields[NAME][0] != '#' && id_parse(entry->fields[ID], &entry->id))
            return true;
    }
    return false;
}

struct wanted {
    const char *name; /* NULL if it is a number */
    uint32_t id;
};

static int wanted_parse(const char *text, struct wanted *wanted, struct err *e)
{
    const char *digits = text + (*text == '-');
    bool is_number = digits[strspn(digits, "0123456789")] == '\0';
    *wanted = (struct wanted){.name = is_number ? NULL : text};
    if (is_number && *text && !id_parse(text, &wanted->id))
        return err_set(e, EINVAL, "user and group ids are from 0 to %d, not %s", INT32_MAX, text);
    return 0;
}

static bool find_entry(char *table, const struct wanted *wanted, struct entry *entry)
{
    while (next_entry(&table, entry))
        if (wanted->name ? text_equal(entry->fields[NAME], wanted->name) : entry->id == wanted->id)
            return true;
    return false;
}

static int resolve_account(const char *text, const char *etc, struct user *user, struct err *e)
{
    struct wanted wanted;
    if (wanted_parse(text, &wanted, e) < 0)
        return -1;
    scoped_free char *table = read_table(etc, "passwd", e);
    if (!table)
        return -1;
    struct entry entry;
    if (!find_entry(table, &wanted, &entry)) {
        if (wanted.name)
            return err_set(e, ENOENT, "no user \"%s\" in the container's /etc/passwd", text);
        user->uid = wanted.id;
        user->home = xstrdup("/");
        return 0;
    }
    if (!id_parse(entry.fields[PASSWD_GID], &user->gid))
        return err_set(e, EINVAL, "user \"%s\" has no valid group id in the container's /etc/passwd",
                       entry.fields[NAME]);
    user->uid = entry.id;
    user->home = xstrdup(*entry.fields[PASSWD_HOME] ? entry.fields[PASSWD_HOME] : "/");
    user->login = xstrdup(entry.fields[NAME]);
    return 0;
}

static int resolve_group(const char *text, const char *etc, struct user *user, struct err *e)
{
    struct wanted wanted;
    if (wanted_parse(text, &wanted, e) < 0)
        return -1;
    user->gid = wanted.id;
    if (!wanted.name)
        return 0;
    scoped_free char *table = read_table(etc, "group", e);
    if (!table)
        return -1;
    struct entry entry;
    if (!find_entry(table, &wanted, &entry))
        return err_set(e, ENOENT, "no group \"%s\" in the container's /etc/group", text);
    user->gid = entry.id;
    return 0;
}

static void add_group(struct user *user, gid_t gid)
{
    for (size_t i = 0; i < user->group_count; i++)
        if (user->groups[i] == gid)
            return;
    user->groups = xreallocarray(user->groups, user->group_count + 1, sizeof gid);
    user->groups[user->group_count++] = gid;
}

static bool is_member(char *members, const char *login)
{
    while (members && *members)
        if (text_equal(strsep(&members, ","), login))
            return true;
    return false;
}

static int add_memberships(const char *etc, struct user *user, struct err *e)
{
    const char *login = user->login;
    if (!login || user->has_memberships)
        return 0;
    user->has_memberships = true;
    scoped_free char *table = read_table(etc, "group", e);
    if (!table)
        return -1;
    struct entry entry;
    size_t count = 0;
    for (char *rest = table; next_entry(&rest, &entry);) {
        if (!is_member(entry.fields[GROUP_MEMBERS], login))
            continue;
        if (++count >= NGROUPS_MAX)
            return err_set(e, E2BIG, "user \"%s\" is in more than %d groups", login, NGROUPS_MAX);
        add_group(user, entry.id);
    }
    return 0;
}

int user_resolve(const char *spec, const char *etc, struct user *user, struct err *e)
{
    *user = (struct user){0};
    scoped_free char *copy = xstrdup(spec);
    char *group = copy;
    const char *account = strsep(&group, ":");
    bool has_group = group && *group;

    if (resolve_account(account, etc, user, e) < 0 || (has_group && resolve_group(group, etc, user, e) < 0))
        return -1;
    add_group(user, user->gid);
    return has_group ? 0 : add_memberships(etc, user, e);
}

int user_add_groups(struct user *user, const char *etc, const uint32_t *extra, size_t count, bool only_extra,
                    struct err *e)
{
    if (only_extra)
        user->group_count = 1;
    else if (add_memberships(etc, user, e) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        if (extra[i] > INT32_MAX)
            return err_set(e, EINVAL, "user and group ids are from 0 to %d, not %u", INT32_MAX, extra[i]);
        add_group(user, extra[i]);
    }
    return 0;
}

void user_free(struct user *user)
{
    free(user->groups);
    free(user->home);
    free(user->login);
    *user = (struct user){0};
}
