/* A checkpoint: either as it is stored, or what is inside its compression. */
#include <zstd.h>

#include "daemon/checkpoint/format.h"
#include "daemon/checkpoint/manifest.h"
#include "lib/message.h"
#include "tests/fuzz/fuzz.h"

static int hand_out(void *input, ProtobufCBinaryData *piece, struct err *e)
{
    (void)e;
    struct input taken = take_bytes(input, 100);
    *piece = (ProtobufCBinaryData){taken.size, (uint8_t *)taken.data};
    return 0;
}

static struct input wrap(struct input inside)
{
    static uint8_t bytes[2 * MIB];
    static ZSTD_CCtx *zstd;
    const struct archive_head head = {ARCHIVE_MAGIC, ARCHIVE_FORMAT};
    zstd = zstd ?: ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
    size_t size = ZSTD_compress2(zstd, mempcpy(bytes, &head, sizeof head), sizeof bytes - sizeof head,
                                 inside.data, MIN(inside.size, MIB));
    require(!ZSTD_isError(size));
    return (struct input){bytes, sizeof head + size};
}

bool fuzz(struct input input)
{
    struct err e;
    if (take_byte(&input))
        input = wrap(input);
    require(tree_remove("zone", &e) == 0);
    scoped_message Hedge__Checkpoint__Manifest *manifest = archive_unpack("zone", hand_out, &input, &e);
    return manifest && manifest_check(manifest, &e) == 0;
}
