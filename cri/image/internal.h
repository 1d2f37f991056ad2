/* What the parts of the image service share. */
#pragma once

#include "cri/image/images.h"
#include "cri/image/listing.h"

enum {
    STORE_COUNT = 2,
    QUESTION_TIMEOUT_MS = 20000, /* after which a store counts as down */
};

struct cri_images {
    pod_test *is_in_zone;
    TAILQ_HEAD(, copy) copies; /* running and waiting, oldest first */
    /* What each store last said, which stands in for it while it is down. Each starts as zero. */
    listing *last_listing[STORE_COUNT];
    struct store_usage {
        uint64_t bytes, inodes;
    } last_usage[STORE_COUNT];
    char *containerd_directory;
};

#define on_zoned_images(cri, name, timeout) \
    ((struct rpc_target){(cri)->zoned, &hedge__v1__images__descriptor, name, timeout})
#define on_containerd_images(cri, name, timeout) \
    ((struct rpc_target){(cri)->containerd, &runtime__v1__image_service__descriptor, name, timeout})

static inline const char *store_name(enum image_store store)
{
    return store == STORE_ZONED ? "zoned" : "containerd";
}

static inline enum image_store other_store(enum image_store store)
{
    return store == STORE_ZONED ? STORE_CONTAINERD : STORE_ZONED;
}

/* survey.c */

/* It lasts for the callback only. Of two images with one tag, the newer has kept it. */
struct findings {
    listing *held[STORE_COUNT]; /* NULL for a store that failed or was not asked */
    listing *merged;
    const Hedge__V1__ImageList *zoned; /* its own answer, or NULL */
    const Runtime__V1__Image *image;   /* the one that the reference means, or NULL */
    const struct err *failure;         /* of a store that was asked, or NULL */
};

typedef void surveyed(void *owner, const struct findings *findings);

/* Ask for one image, or for all if `reference` is NULL. */
void survey_store(struct cri *cri, enum image_store store, const char *reference, surveyed *done,
                  void *owner);
void survey_both(struct cri *cri, const char *reference, surveyed *done, void *owner);

/* Whether zones boot from the image with this full name, or driver zones run it. No pod may give such a name
 * to another image. */
bool names_a_kernel(const struct cri *cri, const struct findings *findings, const char *name);

/* transfer.c */

typedef void transferred(void *owner, const struct err *failure);

/* Gives the store an image, with its names, from the other. `done` never runs from inside this function. */
void transfer_start(struct cri *cri, const Runtime__V1__Image *image, enum image_store to, transferred *done,
                    void *owner);

/* The calls that have files of their own. */
void pull_image(struct rpc_call *call, const void *request, void *cri);
void remove_image(struct rpc_call *call, const void *request, void *cri);
void report_usage(struct rpc_call *call, const void *request, void *cri);

static inline const char *spec_reference(const Runtime__V1__ImageSpec *spec)
{
    return spec ? spec->image : "";
}
