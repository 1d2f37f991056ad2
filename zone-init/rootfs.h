/* A container's mounts. They exist only in its mount namespace.
 *
 * Whoever drops the last reference to that namespace does the unmounting, and waits for the disk. That must
 * be neither the exiting process nor PID 1, so a reference is parked in a socket, the anchor, as a
 * descriptor that has been sent and not received. The child that removes the container collects it. */
#pragma once

#include "zone-init/disk.h"

struct rootfs {
    struct partition *image, *scratch;
    bool with_modules;
};

/* In the container's first process, which ends up inside. `anchor` is the sending end. */
int rootfs_enter(const struct rootfs *rootfs, const StartContainer *container, int anchor, struct err *e);

/* In PID 1, while the container runs: fills in what it has written. `anchor` is the receiving end. */
void rootfs_usage(int anchor, ContainerFigures *figures);

/* In a child, while the container runs: the directory of its written layer, or -1. */
int rootfs_open_written(int anchor);

/* In a child, after the container's last process. `anchor` is the receiving end, or -1. */
int rootfs_destroy(const struct rootfs *rootfs, int anchor, struct err *e);
