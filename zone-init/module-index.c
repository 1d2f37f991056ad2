#include "zone-init/module-index.h"

#include <fnmatch.h>

#include "lib/file.h"
#include "lib/text.h"

#define INDEX_MAX (16 * MIB)

struct search {
    int directory;
    const char *dependencies; /* modules.dep: lines of "PATH: PATH..." */
    module_loader *load;
    void *context;
};

/* Dashes and underscores are the same in names, though not in a pattern's ranges. */
static char *normalise(char *name)
{
    bool in_range = false;
    for (char *c = name; *c; c++) {
        in_range = *c == '[' || (in_range && *c != ']');
        if (*c == '-' && !in_range)
            *c = '_';
    }
    return name;
}

static bool line_describes(const char *line, const char *name)
{
    size_t length = strcspn(line, ":\n");
    const char *slash = memrchr(line, '/', length), *file = slash ? slash + 1 : line;
    for (; *name && (*file == *name || (*file == '-' && *name == '_')); file++)
        name++;
    return line[length] == ':' && !*name && text_after(file, ".ko");
}

/* Returns a copy of the module's line, or NULL. */
static char *find_line(const char *dependencies, const char *name)
{
    for (const char *line = dependencies; *line; line += *line == '\n') {
        if (line_describes(line, name))
            return xstrndup(line, strcspn(line, "\n"));
        line = strchrnul(line, '\n');
    }
    return NULL;
}

/* A line lists all that its module needs, each before what it needs in turn: so from right to left. */
static int load_line(const struct search *search, char *line, struct err *e)
{
    char *needed = line;
    const char *module = strsep(&needed, ":");
    for (char *space; needed && (space = strrchr(needed, ' ')); *space = '\0')
        if (space[1] && search->load(search->directory, space + 1, search->context, e) < 0)
            return -1;
    return search->load(search->directory, module, search->context, e);
}

/* modules.alias: lines of "alias PATTERN MODULE". */
static int load_aliases(const struct search *search, const char *name, struct err *e)
{
    scoped_free char *aliases = file_read(search->directory, "modules.alias", INDEX_MAX, NULL, e);
    if (!aliases)
        return -1;
    int result = err_set(e, ENOENT, "there is no module %.100s", name);
    for (char *rest = aliases; rest;) {
        char *module = (char *)text_after(strsep(&rest, "\n"), "alias ");
        char *pattern = strsep(&module, " ");
        if (!pattern || !module || fnmatch(normalise(pattern), name, 0) != 0)
            continue;
        scoped_free char *line = find_line(search->dependencies, normalise(module));
        if (line && load_line(search, line, e) == 0)
            result = 0;
    }
    return result;
}

int module_index_load(int directory, const char *name, module_loader *load, void *context, struct err *e)
{
    scoped_free char *dependencies = file_read(directory, "modules.dep", INDEX_MAX, NULL, e);
    if (!dependencies)
        return -1;
    struct search search = {directory, dependencies, load, context};
    scoped_free char *wanted = normalise(xstrdup(name));
    scoped_free char *line = find_line(dependencies, wanted);
    return line ? load_line(&search, line, e) : load_aliases(&search, wanted, e);
}
