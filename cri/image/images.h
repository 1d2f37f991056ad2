/* The CRI's ImageService: zoned's and containerd's stores, shown to kubelet as one. */
#pragma once

#include "cri/cri.h"

/* Says whether a pod, which may be NULL, runs in a zone. */
typedef bool pod_test(const struct cri *cri, const Runtime__V1__PodSandboxConfig *pod);

/* Adds the service, and sets cri->images. */
int images_serve(struct cri *cri, struct rpc_server *server, pod_test *is_in_zone, struct err *e);

enum image_store { STORE_ZONED, STORE_CONTAINERD };

/* It lasts for the callback only. */
struct provided_image {
    const char *id; /* what that store runs it by, and what ListImages calls it */
    const char *tag,
        *digest; /* for ContainerStatus: image.image and image_ref; the id if there is no better */
};

typedef void image_provided(void *owner, const struct provided_image *image, const struct err *failure);

/* Makes sure that the store has the image, copying it from the other if need be. It never pulls. `provided`
 * is called exactly once, and never from inside this function. */
void image_provide(struct cri *cri, const char *reference, enum image_store store, image_provided *provided,
                   void *owner);
