#include "zone-init/modules.h"

#include <dirent.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

#include "lib/file.h"
#include "lib/text.h"
#include "zone-init/console.h"
#include "zone-init/module-index.h"
#include "zone-init/mounts.h"

#define BOOT_MODULES "/modules"
#define KERNEL_DECOMPRESSES 4 /* MODULE_INIT_COMPRESSED_FILE, from Linux 5.17 */

static char *version_directory(void)
{
    struct utsname names;
    uname(&names);
    return xasprintf(ZONE_MODULES "/%s", names.release);
}

static int load_file(int directory, const char *path, void *context, struct err *e)
{
    (void)context;
    const char *suffix = strrchr(path, '.');
    int flags = suffix && !text_equal(suffix, ".ko") ? KERNEL_DECOMPRESSES : 0;
    /* The kernel's command line reaches only what is built in. */
    const char *options = strstr(path, "xen-netfront.ko") ? "max_queues=1" : "";
    scoped_fd int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && (syscall(SYS_finit_module, fd, options, flags) == 0 || errno == EEXIST))
        return 0;
    if (flags && errno == EOPNOTSUPP)
        return err_set(e, EOPNOTSUPP, "load %s: the kernel lacks CONFIG_MODULE_DECOMPRESS", path);
    return err_sys(e, "load %s", path);
}

static int is_module(const struct dirent *entry)
{
    return strstr(entry->d_name, ".ko") != NULL;
}

int modules_boot(struct err *e)
{
    struct dirent **entries = NULL;
    int count = scandir(BOOT_MODULES, &entries, is_module, alphasort);
    for (int i = 0; i < count; i++) {
        scoped_free char *path = xasprintf(BOOT_MODULES "/%s", entries[i]->d_name);
        /* Some are for a processor that this is not. If one that matters fails, its first use says so. */
        struct err failure;
        if (load_file(AT_FDCWD, path, NULL, &failure) < 0 && failure.code != ENODEV)
            console_print(failure.text);
        unlink(path);
        free(entries[i]);
    }
    free(entries);
    scoped_free char *directory = version_directory();
    return dir_make(directory, 0755, e);
}

/* A line of modules.devname: "fuse fuse c10:229". */
static void make_trigger_node(char *line)
{
    const char *module = strsep(&line, " "), *name = strsep(&line, " ");
    if (*module == '#' || !line || (*line != 'c' && *line != 'b'))
        return;
    char *end;
    unsigned major = (unsigned)strtoul(line + 1, &end, 10);
    if (*end != ':')
        return;
    dev_t device = makedev(major, (unsigned)strtoul(end + 1, NULL, 10));
    scoped_free char *path = xasprintf("/dev/%s", name), *parent = xstrdup(path);
    struct err ignored;
    if (dir_make(dirname(parent), 0755, &ignored) == 0)
        mknod(path, (*line == 'c' ? S_IFCHR : S_IFBLK) | 0600, device);
}

int modules_publish(const char *source, struct err *e)
{
    /* A kernel with everything built in may still come with addons. */
    if (access(source, F_OK) < 0 && errno == ENOENT)
        return 0;
    scoped_free char *directory = version_directory();
    if (mount_bind(source, directory, e) < 0)
        return -1;
    scoped_free char *list = xasprintf("%s/modules.devname", directory);
    struct err absent;
    scoped_free char *names = file_read(AT_FDCWD, list, MIB, NULL, &absent);
    for (char *rest = names; rest;)
        make_trigger_node(strsep(&rest, "\n"));
    return 0;
}

bool modules_load(const char *name)
{
    scoped_free char *path = version_directory();
    scoped_fd int directory = open(path, O_PATH | O_CLOEXEC);
    if (directory < 0)
        return false;
    struct err e;
    if (module_index_load(directory, name, load_file, NULL, &e) == 0)
        return true;
    /* The kernel asks for many names that need not exist. */
    if (e.code != ENOENT && e.code != ENODEV)
        console_print(e.text);
    return false;
}

int modprobe_main(int argc, char **argv)
{
    return argc >= 2 && modules_load(argv[argc - 1]) ? EXIT_SUCCESS : EXIT_FAILURE;
}
