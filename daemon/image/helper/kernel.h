/* Kernel images: /kernel/image, /kernel/metadata and perhaps /kernel/addons.squashfs. */
#pragma once

#include "daemon/image/channel.h"
#include "daemon/image/helper/disk.h"

/* Writes the kernel's products, or records why a zone cannot boot the image. Only a fault of this
 * machine, such as a full disk, is a failure. */
int kernel_prepare(struct tree *tree, struct disk *disk, const char *id, Hedge__Image__Unpacked *unpacked,
                   struct err *e);

/* kernel-format.c */

/* The value of `key` among KEY=VALUE lines, or "". The caller frees it. */
never_null char *metadata_value(const char *text, const char *key);

struct span {
    const uint8_t *data;
    size_t size;
};

/* Returns 1 with the compressed kernel inside a bzImage, and 0 if this is no bzImage. */
int bzimage_payload(struct span image, struct span *payload, struct err *e);

/* ENOTSUP for a sound kernel that cannot be a PV guest. */
int elf_check_pv(struct span elf, bool *has_pvh, struct err *e);

/* modules.c */

/* The paths of the modules that a zone needs before it has its disks, in the order to load them in.
 * `dependencies` is the text of modules.dep, and is cut up to hold them. The list ends with NULL. */
never_null const char **modules_for_boot(char *dependencies);

/* Writes those modules to a cpio archive, and returns how many there are. */
int modules_archive(const char *addons_path, const char *archive_path, struct err *e);
