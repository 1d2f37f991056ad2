#include "zone-init/sysctl.h"

#include "lib/file.h"
#include "lib/text.h"
#include "zone-init/path.h"

/* The others would change how the zone itself works, and runc refuses them too. */
static const char *const namespaced[] = {
    "net/", "fs/mqueue/", "kernel/msg", "kernel/sem", "kernel/shm", "kernel/domainname",
};

char *sysctl_path(const char *name, struct err *e)
{
    /* The first separator decides. The other character then belongs to a name, as in eth0.100. */
    scoped_free char *path = xstrdup(name);
    if (name[strcspn(name, "./")] == '.')
        for (char *at = path; (at = strpbrk(at, "./")); at++)
            *at = *at == '.' ? '/' : '.';
    scoped_free char *clean = path_clean(path);
    if (!*clean || !text_equal(clean, path)) {
        err_record(e, EINVAL, "\"%.256s\" is not the name of a sysctl", name);
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(namespaced); i++)
        if (text_after(path, namespaced[i]))
            return xasprintf("/proc/sys/%s", path);
    err_record(e, EINVAL, "the sysctl %.256s is not one that a network, IPC or UTS namespace may set", name);
    return NULL;
}

int sysctl_set(const Hedge__V1__Sysctl *sysctl, struct err *e)
{
    scoped_free char *path = sysctl_path(sysctl->name, e);
    if (!path)
        return -1;
    /* The line end makes an empty value a write. */
    scoped_free char *line = xasprintf("%s\n", sysctl->value);
    if (file_write_text(AT_FDCWD, path, line, e) == 0)
        return 0;
    if (e->code == ENOENT)
        return err_set(e, ENOENT, "the zone's kernel has no sysctl %.256s", sysctl->name);
    return err_code(e, e->code, "set the sysctl %.256s to \"%.256s\"", sysctl->name, sysctl->value);
}
