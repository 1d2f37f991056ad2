/* A volume's file server as a process of its own, with the test in the place of the zone's kernel. Unless
 * it is sanitized, it runs under its real system call filter. */
#pragma once

#include <sys/stat.h>

#include "idm/share-ring.h"
#include "tests/unit/lib-testing.h"

enum { ROOT = FUSE_ROOT_ID, UNANSWERED = INT32_MIN, SERVER_ENDED = INT32_MIN + 1 };

/* The working directory has "volume", which is served, and "outside", which holds "secret". */
int rig_set_up(void **state);
int rig_tear_down(void **state);

extern struct rig {
    struct share_ring ring;
    uint64_t unique;     /* of the last request */
    uint64_t stale_node; /* of the last answer */
    union {
        uint8_t bytes[SHARE_DATA_MAX];
        struct fuse_attr_out attr;
        struct fuse_open_out open;
        struct fuse_lk_out lock;
        struct {
            struct fuse_entry_out entry;
            struct fuse_open_out created;
        };
    } out;
} rig;

struct part {
    const void *data;
    size_t size;
};

#define IN(type, ...) \
    { \
        &(struct fuse_##type##_in){__VA_ARGS__}, sizeof(struct fuse_##type##_in) \
    }
#define TEXT(text) \
    { \
        text, strlen(text) + 1 \
    }

/* The size of the answer, which is then in rig.out, or its error, or UNANSWERED or SERVER_ENDED. */
int rig_ask(uint32_t opcode, uint64_t node, const struct part *parts);
#define ASK(opcode, node, ...) rig_ask(FUSE_##opcode, node, (const struct part[]){__VA_ARGS__, {NULL, 0}})

/* Publishes `count` slots as they are, and waits likewise. */
int rig_publish(uint32_t count);
uint8_t *rig_next_slot(void);

struct share_late_answer rig_await_late_answer(void);
void rig_discard_late_answers(void);

/* These must succeed. */
uint64_t rig_look_up(uint64_t directory, const char *name);
uint64_t rig_open(uint64_t node, uint32_t flags);
