/* RemoveImage. zoned goes first: it refuses an image that a zone uses, and then the image stays in both
 * stores. containerd's containers keep what they need by themselves. */
#include "cri/image/internal.h"

enum { REMOVAL_TIMEOUT_MS = 10 * 60 * 1000 };

struct removal {
    struct cri *cri;
    struct rpc_call *call;
    char *id;
};

static void removal_end(void *owner, void *answer, const struct err *failure)
{
    (void)answer;
    scoped_free struct removal *removal = owner;
    if (failure)
        rpc_finish(removal->call, failure);
    else
        rpc_reply(removal->call, &(Runtime__V1__RemoveImageResponse)RUNTIME__V1__REMOVE_IMAGE_RESPONSE__INIT);
    free(removal->id);
}

static void on_zoned_answer(void *owner, void *answer, const struct err *failure)
{
    struct removal *removal = owner;
    if (failure && failure->code == ENOENT)
        failure = NULL;
    if (failure || !removal->cri->containerd) {
        removal_end(removal, answer, failure);
        return;
    }
    Runtime__V1__ImageSpec spec = RUNTIME__V1__IMAGE_SPEC__INIT;
    spec.image = removal->id;
    Runtime__V1__RemoveImageRequest request = RUNTIME__V1__REMOVE_IMAGE_REQUEST__INIT;
    request.image = &spec;
    rpc_ask(NULL, on_containerd_images(removal->cri, "RemoveImage", REMOVAL_TIMEOUT_MS), &request,
            removal_end, removal);
}

static void on_found(void *owner, const struct findings *findings)
{
    struct removal *removal = owner;
    if (!findings->image) {
        removal_end(removal, NULL, findings->failure);
        return;
    }
    Hedge__V1__RemoveImageRequest request = HEDGE__V1__REMOVE_IMAGE_REQUEST__INIT;
    request.reference = removal->id = xstrdup(findings->image->id);
    rpc_ask(NULL, on_zoned_images(removal->cri, "Remove", REMOVAL_TIMEOUT_MS), &request, on_zoned_answer,
            removal);
}

void remove_image(struct rpc_call *call, const void *message, void *cri)
{
    const Runtime__V1__RemoveImageRequest *request = message;
    struct removal removal = {.cri = cri, .call = call};
    survey_both(cri, spec_reference(request->image), on_found, xmemdup(&removal, sizeof removal));
}
