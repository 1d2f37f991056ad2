/* What zoned and zone-image agree on: blocking messages on a socket, and the names of staged files. */
#pragma once

#include "daemon/image/reference.h"
#include "lib/framed.h"
#include "proto/image-helper.pb-c.h"

enum {
    CHANNEL_FD = 3,
    CHANNEL_MESSAGE_MAX = 8 << 20,
    CHANNEL_SILENCE_MINUTES = 15,
    IMAGE_LAYERS_MAX = 1024,
    ARCHIVE_IMAGES_MAX = 256,
};

/* Both fail with ECANCELED once `cancel_fd` is readable; it may be -1. */
int channel_send(struct framed *channel, const void *message, int cancel_fd, struct err *e);
void *channel_receive(struct framed *channel, const ProtobufCMessageDescriptor *type, int cancel_fd,
                      struct err *e);

/* What unpacking makes of an image. */
enum product { PRODUCT_DISK, PRODUCT_KERNEL, PRODUCT_MODULES, PRODUCT_ADDONS, PRODUCT_COUNT };

struct product_name {
    char text[DIGEST_HEX_LENGTH + sizeof ".squashfs"];
};
struct product_name product_name(const char *id, enum product product);
bool product_exists(const Hedge__Image__Unpacked *unpacked, enum product product);

/* An image's blobs in turn: manifest, configuration, layers, then NULL. */
const char *contents_blob(const Hedge__Image__Contents *contents, size_t index);
