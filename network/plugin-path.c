#include "lib/text-append.h"
#include "lib/text.h"
#include "network/plugin.h"

char *plugin_search_path(const struct settings *settings)
{
    char *const *directories = settings->network.cni_plugin_directories;
    char *path = xstrdup(directories && *directories ? *directories++ : "/opt/cni/bin:/usr/lib/cni");
    for (; directories && *directories; directories++)
        text_append(&path, ":%s", *directories);
    return path;
}

char *plugin_find(const struct settings *settings, const char *type, struct err *e)
{
    scoped_free char *all = plugin_search_path(settings), *copy = xstrdup(all);
    for (char *rest = copy, *directory; !strchr(type, '/') && (directory = strsep(&rest, ":"));) {
        scoped_free char *path = xasprintf("%s/%s", directory, type);
        if (access(path, F_OK) == 0)
            return pointer_take(path);
    }
    err_record(e, ENOPKG, "the CNI plugin \"%.60s\" is not in %s", type, all);
    return NULL;
}
