/* Creating and removing logs, and finding how one ends. */
#include <fcntl.h>
#include <stdio.h>

#include "daemon/warden/log-segment.h"

int log_create(int dir, uint32_t container, uid_t uid, struct err *e)
{
    struct segment_range range;
    if (segments_find(dir, container, 0, &range, e) < 0)
        return -1;
    if (range.newest)
        return 0;
    /* Made under a name that is no segment's, so that a log never exists with the wrong owner. */
    struct segment_name aside = segment_name(container, 0);
    unlinkat(dir, aside.text, 0);
    scoped_fd int fd = segment_open(dir, container, 0, O_WRONLY | O_CREAT | O_EXCL, e);
    if (fd < 0)
        return -1;
    if (fchown(fd, uid, (gid_t)-1) == 0 &&
        renameat(dir, aside.text, dir, segment_name(container, LOG_FIRST_SEGMENT).text) == 0)
        return 0;
    err_record_errno(e, errno, "create the log of container %u", container);
    unlinkat(dir, aside.text, 0);
    return -1;
}

struct removal {
    int dir;
    uint32_t container;
};

static int remove_segment(void *context, uint32_t container, uint64_t segment, struct err *e)
{
    const struct removal *removal = context;
    struct segment_name name = segment_name(container, segment);
    if (container == removal->container && unlinkat(removal->dir, name.text, 0) < 0 && errno != ENOENT)
        return err_sys(e, "remove log file %s", name.text);
    return 0;
}

int log_remove(int dir, uint32_t container, struct err *e)
{
    return segments_visit(dir, remove_segment, &(struct removal){dir, container}, e);
}

static int find_tail(int dir, uint32_t container, struct log_tail *tail, struct err *e)
{
    struct segment_range range;
    return segments_find(dir, container, 0, &range, e) < 0 ? -1
                                                           : log_find_tail(dir, container, range, tail, e);
}

int log_find_exit(int dir, uint32_t container, struct log_record *record, struct err *e)
{
    struct log_tail tail;
    if (find_tail(dir, container, &tail, e) < 0)
        return -1;
    if (tail.last.kind != LOG_EXIT)
        return 0;
    *record = tail.last;
    return 1;
}

int log_find_end(int dir, uint32_t container, uint64_t *position, struct err *e)
{
    struct log_tail tail;
    if (find_tail(dir, container, &tail, e) < 0)
        return -1;
    *position = tail.last.position;
    return 0;
}
