#include "tools/zonectl/mounts.h"

#include "lib/message.h"
#include "lib/text.h"

#define ACCESS(name) HEDGE__V1__VOLUME__ACCESS__##name

static bool is_either(const char *text, const char *one, const char *other)
{
    return text_equal(text, one) || text_equal(text, other);
}

static int read_options(char *options, Hedge__V1__Mount *mount, struct err *e)
{
    bool read_write = false;
    for (const char *option; (option = strsep(&options, ","));) {
        if (text_equal(option, "ro"))
            mount->read_only = true;
        else if (text_equal(option, "rw"))
            read_write = true;
        else if (is_either(option, "rslave", "slave"))
            mount->volume->follows_mounts = true;
        else if (is_either(option, "rshared", "shared"))
            return err_set(e, ENOTSUP, "%s: a zone has its own kernel, whose mounts cannot reach the node",
                           option);
        else if (is_either(option, "z", "Z"))
            return err_set(e, ENOTSUP, "%s: SELinux labels do not reach into a zone", option);
        else if (!is_either(option, "rprivate", "private"))
            return err_set(e, EINVAL, "\"%s\" is not ro, rw, rslave or rprivate", option);
    }
    if (read_write && mount->read_only)
        return err_set(e, EINVAL, "ro and rw contradict each other");
    if (mount->read_only)
        mount->volume->access = mount->volume->follows_mounts ? ACCESS(READ_TOP) : ACCESS(READ);
    return 0;
}

int option_volume(const char *text, void *run, struct err *e)
{
    scoped_free char *copy = xstrdup(text);
    char *options = copy;
    Hedge__V1__Volume volume = HEDGE__V1__VOLUME__INIT;
    volume.kind = HEDGE__V1__VOLUME__KIND__SHARED;
    volume.source = strsep(&options, ":");
    volume.create_missing = true;
    Hedge__V1__Mount mount = HEDGE__V1__MOUNT__INIT;
    mount.volume = &volume;
    mount.destination = strsep(&options, ":");
    if (!mount.destination || *mount.destination != '/')
        return err_set(e, EINVAL, "\"%s\" is not of the form /ON/THE/NODE:/IN/THE/CONTAINER[:ro]", text);
    if (*volume.source != '/')
        return err_set(e, EINVAL,
                       "\"%s\" is not an absolute path on the node, and there are no named volumes",
                       volume.source);
    if (read_options(options, &mount, e) < 0)
        return -1;
    Hedge__V1__RunRequest *request = run;
    request->mounts = xreallocarray(request->mounts, request->n_mounts + 1, sizeof(void *));
    request->mounts[request->n_mounts++] = message_copy(&mount);
    return 0;
}
