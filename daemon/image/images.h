/* The image store as the rest of zoned sees it. */
#pragma once

#include "lib/rpc-server.h"
#include "lib/settings.h"

struct images;

/* Lists end with NULL, and absent text is "". */
struct image {
    char *id;
    char *disk_path; /* SquashFS, a whole number of 4 KiB blocks */
    char *disk_digest;
    char **entrypoint, **command, **env;
    char *user, *directory, *stop_signal;
};

struct kernel {
    char *id, *version;
    char *elf_path;     /* uncompressed, and checked to boot as a PV guest */
    char *modules_path; /* a cpio archive of the modules that zone-init needs to reach its disks, or NULL */
    char *addons_path;  /* addons.squashfs, a whole number of 4 KiB blocks, or NULL */
    bool is_elastic;    /* it takes memory as it needs it */
    bool lacks_pvh;
};

struct images_options {
    sd_event *loop;
    const struct settings *_Atomic settings;
    const char *helper_path;       /* zone-image */
    const char *builtin_directory; /* archives that ship with Hedge */
    /* The name of a zone that needs the image, or NULL. Such an image is not deleted. */
    const char *(*user_of)(const char *id, void *context);
    /* If set, it hears of each sweep. One follows whatever changes a name, and the removal of each zone. */
    void (*sweeping)(void *context);
    void *context;
};

/* Clears away what a crash left, and imports built-in archives that are new or changed. Blocks. */
struct images *images_open(const struct images_options *options, struct err *e);

void images_use_settings(struct images *images, const struct settings *settings);

/* Adds the Images service. */
void images_serve(struct images *images, struct rpc_server *server);

/* `reference` is a name or an id. ENOENT means that it has to be pulled, and nothing else. */
int images_find(struct images *images, const char *reference, struct image *image, struct err *e);
int images_find_kernel(struct images *images, const char *reference, struct kernel *kernel, struct err *e);

/* Deletes, in the background, images that lost their last name and that no zone uses any more. */
void images_sweep(struct images *images);

void image_free(struct image *image);
void kernel_free(struct kernel *kernel);
