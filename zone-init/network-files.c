#include "zone-init/network-files.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "lib/file.h"
#include "lib/text.h"
#include "zone-init/container.h"
#include "zone-init/path.h"

#define LOCAL_HOSTS \
    "127.0.0.1\tlocalhost\n" \
    "::1\tlocalhost ip6-localhost ip6-loopback\n" \
    "fe00::0\tip6-localnet\n" \
    "ff00::0\tip6-mcastprefix\n" \
    "ff02::1\tip6-allnodes\n" \
    "ff02::2\tip6-allrouters\n"

enum { HOSTNAME, HOSTS, RESOLVER, FILE_COUNT };

static struct file {
    const char *path;
    char *text, *former;
} files[FILE_COUNT] = {{.path = "/etc/hostname"}, {.path = "/etc/hosts"}, {.path = "/etc/resolv.conf"}};

static struct child rewriter;

static char *text_of(ProtobufCBinaryData bytes)
{
    return bytes.len ? xstrndup((const char *)bytes.data, bytes.len) : xstrdup("");
}

void network_files_configure(const Configure *request)
{
    struct utsname names;
    uname(&names);
    scoped_free char *hosts = text_of(request->hosts);
    char *texts[FILE_COUNT] = {[HOSTNAME] = xasprintf("%s\n", names.nodename),
                               [HOSTS] = xasprintf(LOCAL_HOSTS "%s", hosts),
                               [RESOLVER] = text_of(request->resolver)};
    const bool is_given[FILE_COUNT] = {true, request->hosts.len > 0, request->resolver.len > 0};
    for (size_t i = 0; i < FILE_COUNT; i++) {
        scoped_free char *text = texts[i];
        if (files[i].text && (!is_given[i] || text_equal(files[i].text, text)))
            continue;
        free(files[i].former);
        files[i].former = files[i].text;
        files[i].text = pointer_take(text);
        struct container *container = NULL;
        TAILQ_FOREACH (container, &containers, next)
            container->has_former_names |= container->anchor >= 0;
    }
}

/* The container may have put anything there, such as a device. */
static int open_regular(int written_layer, const char *path)
{
    scoped_fd int found = path_open(written_layer, path, PATH_LINKS_ROOTED, O_PATH);
    scoped_free char *same = xasprintf("/proc/self/fd/%d", found);
    struct stat status;
    return found >= 0 && fstat(found, &status) == 0 && S_ISREG(status.st_mode)
               ? open(same, O_RDWR | O_NONBLOCK | O_CLOEXEC)
               : -1;
}

/* In place, since the file may be mounted. */
static int rewrite(int written_layer, const struct file *file)
{
    scoped_fd int fd = open_regular(written_layer, file->path);
    size_t size = strlen(file->former);
    scoped_free char *found = xcalloc(size + 1, 1);
    if (fd < 0 || read_full(fd, found, size + 1) != (ssize_t)size || !text_equal(found, file->former))
        return 0;
    return lseek(fd, 0, SEEK_SET) < 0 || write_all(fd, file->text, strlen(file->text)) < 0
               ? -1
               : ftruncate(fd, (off_t)strlen(file->text));
}

/* A container goes on with what it has, if its disk is full. */
static int run_rewriter(const void *container, struct failure *failure)
{
    (void)failure;
    scoped_fd int written_layer = rootfs_open_written(((const struct container *)container)->anchor);
    for (const struct file *file = files; written_layer >= 0 && file < files + FILE_COUNT; file++)
        if (file->former)
            rewrite(written_layer, file);
    return 0;
}

void network_files_advance(void)
{
    struct container *container = NULL;
    TAILQ_FOREACH (container, &containers, next) {
        if (rewriter.alive || !container->has_former_names)
            continue;
        container->has_former_names = false;
        struct child_plan plan = {.run = run_rewriter, .context = container, .keep = container->anchor};
        if (container->anchor >= 0)
            child_spawn(&rewriter, &plan, &(struct err){0});
    }
}

bool network_files_are_settled(void)
{
    return !rewriter.alive;
}

int network_files_write(struct binds *binds, struct err *e)
{
    for (const struct file *file = files; file < files + FILE_COUNT; file++) {
        if (unlink(file->path) < 0 && errno != ENOENT)
            return err_sys(e, "replace the image's %s", file->path);
        scoped_fd int fd = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
        if (fd < 0 || write_all(fd, file->text, strlen(file->text)) < 0)
            return err_sys(e, "write %s", file->path);
        fd_close(&fd);
        if (binds_keep_in_view(binds, file->path, e) < 0)
            return -1;
    }
    return 0;
}
