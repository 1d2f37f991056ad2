/* A zone's FUSE requests. The server cannot start afresh, so what one input made is there for the next. */
#include <sys/stat.h>

#include "daemon/share/late.h"
#include "daemon/share/locks.h"
#include "daemon/share/request.h"
#include "daemon/share/server.h"
#include "tests/fuzz/fuzz.h"

static struct share_header header;
static struct share_body body;

static void ring_bell(void)
{
}

bool fuzz(struct input input)
{
    static const struct share_ring ring = {&header, &body, ring_bell, NULL};
    static uint8_t slot[SHARE_SLOT_SIZE];
    struct err e;
    if (mkdir("volume", 0755) == 0)
        require(server_open("volume", &ring, &e) == 0);
    struct stat before, after;
    require(stat(".", &before) == 0);
    bool is_sound = true;
    while (input.size && is_sound) {
        struct input part = take_part(&input);
        memcpy(slot, part.data, part.size);
        struct share_answer answer = {0};
        is_sound = request_serve(slot, &answer, &e) == 0;
        require(answer.size <= sizeof slot);
        locks_retry();
        header.late_taken = header.late_given;
    }
    /* Nothing beside the volume has changed. */
    require(stat(".", &after) == 0 && memcmp(&before.st_ctim, &after.st_ctim, sizeof after.st_ctim) == 0);
    return is_sound;
}
