/* The root zone's side of `node sync`: installs the files that differ, and removes those no longer offered.
 */
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/text.h"
#include "tools/node/agent/services.h"
#include "tools/node/link/protocol.h"

/* The paths of the last sync, each followed by a NUL. */
#define INSTALLED_LIST "/var/lib/hedge-node-installed"

struct installation {
    struct wire *client;
    struct byte_queue offered; /* in the form of INSTALLED_LIST */
    uint32_t changes;
};

static bool is_current(const struct node_sync_offer *offer)
{
    struct stat status;
    return lstat(offer->path, &status) == 0 && status.st_mode == offer->mode &&
           (uint64_t)status.st_size == offer->size && status.st_mtim.tv_sec == offer->modified_s &&
           status.st_mtim.tv_nsec == offer->modified_ns;
}

static int receive_contents(struct wire *client, struct byte_queue *contents, int fd, struct err *e)
{
    /* After a failed write the rest is still read, so that the client gets to hear the reason. */
    int failure = 0;
    struct wire_frame frame;
    do {
        if (wire_await(client, &frame, -1, e) < 0)
            return -1;
        if (frame.type != NODE_SYNC_DATA)
            return err_set(e, EPROTO, "frame of type %u within a file", frame.type);
        if (contents)
            byte_queue_add(contents, frame.body, frame.size);
        else if (!failure && write_all(fd, frame.body, frame.size) < 0)
            failure = errno;
    } while (frame.size > 0);
    return failure ? err_code(e, failure, "write") : 0;
}

static int receive_link(struct wire *client, const char *path, struct err *e)
{
    scoped(byte_queue_clear) struct byte_queue target = {0};
    if (receive_contents(client, &target, -1, e) < 0)
        return -1;
    byte_queue_add(&target, "", 1);
    return symlink(target.data, path) < 0 ? err_sys(e, "make the link") : 0;
}

static int receive_file(struct wire *client, const char *path, mode_t mode, struct err *e)
{
    scoped_fd int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return err_sys(e, "create");
    if (receive_contents(client, NULL, fd, e) < 0)
        return -1;
    return fchmod(fd, mode & ALLPERMS) < 0 || fsync(fd) < 0 ? err_sys(e, "write") : 0;
}

static int install(struct wire *client, const struct node_sync_offer *offer, struct err *e)
{
    scoped_free char *parent = xstrdup(offer->path), *aside = xasprintf("%s.hedge-new", offer->path);
    if (dir_make(dirname(parent), 0755, e) < 0)
        return -1;
    unlink(aside);
    wire_put(client, NODE_SYNC_WANT, 0, NULL, 0);
    int result =
        S_ISLNK(offer->mode) ? receive_link(client, aside, e) : receive_file(client, aside, offer->mode, e);
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, {offer->modified_s, offer->modified_ns}};
    if (result == 0 &&
        (utimensat(AT_FDCWD, aside, times, AT_SYMLINK_NOFOLLOW) < 0 || rename(aside, offer->path) < 0))
        result = err_sys(e, "replace");
    if (result < 0)
        unlink(aside);
    return result;
}

static int handle_offer(struct installation *job, const struct wire_frame *frame, struct err *e)
{
    struct node_sync_offer offer;
    if (wire_unpack(frame, &offer, sizeof offer, e) < 0)
        return -1;
    offer.path[sizeof offer.path - 1] = '\0';
    byte_queue_add(&job->offered, offer.path, strlen(offer.path) + 1);
    if (!is_current(&offer)) {
        if (install(job->client, &offer, e) < 0)
            return err_wrap(e, "install %s", offer.path);
        job->changes++;
    }
    wire_put(job->client, NODE_SYNC_HAVE, 0, NULL, 0);
    return 0;
}

static bool was_offered(const struct installation *job, const char *path)
{
    for (size_t at = 0; at < job->offered.size; at += strlen(job->offered.data + at) + 1)
        if (text_equal(job->offered.data + at, path))
            return true;
    return false;
}

static int remove_the_rest(struct installation *job, struct err *e)
{
    size_t size = 0;
    scoped_free char *list = file_read(AT_FDCWD, INSTALLED_LIST, 64 * MIB, &size, e);
    if (!list && e->code != ENOENT)
        return -1;
    for (size_t at = 0; list && at < size; at += strlen(list + at) + 1)
        if (!was_offered(job, list + at) && unlink(list + at) == 0)
            job->changes++;
    return file_replace(INSTALLED_LIST, job->offered.data, job->offered.size, 0644, e);
}

static int take_offers(struct installation *job, struct err *e)
{
    struct wire_frame frame;
    while (wire_await(job->client, &frame, -1, e) == 0) {
        if (frame.type == NODE_SYNC_FINISH)
            return remove_the_rest(job, e);
        if (frame.type != NODE_SYNC_OFFER)
            return err_set(e, EPROTO, "frame of type %u between files", frame.type);
        if (handle_offer(job, &frame, e) < 0)
            break;
    }
    return -1;
}

int serve_sync(struct wire *client, struct err *e)
{
    struct installation job = {.client = client};
    if (take_offers(&job, e) < 0)
        wire_put(client, NODE_SYNC_FAILED, 0, e->text, strlen(e->text));
    else
        wire_put_number(client, NODE_SYNC_DONE, 0, job.changes);
    byte_queue_clear(&job.offered);
    return wire_drain(client, -1, e);
}
