/* The service, and its calls that only look. */
#include "cri/image/ctr.h"
#include "cri/image/internal.h"
#include "lib/file.h"
#include "lib/message.h"

struct inquiry {
    struct cri *cri;
    struct rpc_call *call;
};

static void inquire(struct cri *cri, struct rpc_call *call, const char *reference, surveyed *done)
{
    survey_both(cri, reference, done, xmemdup(&(struct inquiry){cri, call}, sizeof(struct inquiry)));
}

/* An image that only a store that is down holds cannot be run now. It is called absent, so that kubelet pulls
 * it into the other. */
static bool refused_for_silence(struct rpc_call *call, const struct findings *findings)
{
    bool silent = !findings->held[STORE_ZONED] && !findings->held[STORE_CONTAINERD];
    if (silent)
        rpc_finish(call, findings->failure);
    return silent;
}

static void answer_status(void *owner, const struct findings *findings)
{
    scoped_free struct inquiry *inquiry = owner;
    Runtime__V1__ImageStatusResponse reply = RUNTIME__V1__IMAGE_STATUS_RESPONSE__INIT;
    reply.image = (Runtime__V1__Image *)findings->image;
    if (!refused_for_silence(inquiry->call, findings))
        rpc_reply(inquiry->call, &reply);
}

static void image_status(struct rpc_call *call, const void *message, void *cri)
{
    const Runtime__V1__ImageStatusRequest *request = message;
    inquire(cri, call, spec_reference(request->image), answer_status);
}

static void answer_filtered_list(void *owner, const struct findings *findings)
{
    scoped_free struct inquiry *inquiry = owner;
    scoped_message listing *reply = listing_new();
    if (findings->image)
        listing_add(reply, findings->image);
    if (!findings->image && findings->failure)
        rpc_finish(inquiry->call, findings->failure);
    else
        rpc_reply(inquiry->call, reply);
}

/* What a store that is down last held, less the tags that the other has given to an image since. */
static void add_remembered(listing *reply, listing *remembered)
{
    for (size_t i = 0; i < reply->n_images; i++)
        for (size_t n = 0; n < reply->images[i]->n_repo_tags; n++)
            listing_drop_tag(remembered, reply->images[i]->repo_tags[n]);
    listing_add_all(reply, remembered);
}

static void answer_list(void *owner, const struct findings *findings)
{
    scoped_free struct inquiry *inquiry = owner;
    listing **last = inquiry->cri->images->last_listing;
    size_t stores = inquiry->cri->containerd ? STORE_COUNT : 1;
    bool whole = true;
    for (size_t store = 0; store < stores; store++) {
        if (findings->held[store]) {
            message_free(last[store]);
            last[store] = message_copy(findings->held[store]);
        } else if (last[store]) {
            scoped_message listing *remembered = message_copy(last[store]);
            add_remembered(findings->merged, remembered);
        } else {
            whole = false;
        }
    }
    if (whole)
        rpc_reply(inquiry->call, findings->merged);
    else
        rpc_finish(inquiry->call, findings->failure);
}

static void list_images(struct rpc_call *call, const void *message, void *cri)
{
    const Runtime__V1__ListImagesRequest *request = message;
    const char *reference = spec_reference(request->filter ? request->filter->image : NULL);
    inquire(cri, call, *reference ? reference : NULL, *reference ? answer_filtered_list : answer_list);
}

int images_serve(struct cri *cri, struct rpc_server *server, pod_test *is_in_zone, struct err *e)
{
    static const struct rpc_method methods[] = {
        {"ListImages", list_images},   {"ImageStatus", image_status}, {"PullImage", pull_image},
        {"RemoveImage", remove_image}, {"ImageFsInfo", report_usage}, {NULL, NULL},
    };
    /* kubelet looks at this directory, perhaps before zoned has ever run. */
    if (dir_make(cri->settings->state_directory, 0700, e) < 0)
        return -1;
    if (cri->containerd)
        rpc_peer_set_header(cri->containerd, "containerd-namespace", CONTAINERD_NAMESPACE);
    cri->images = xcalloc(1, sizeof *cri->images);
    cri->images->is_in_zone = is_in_zone;
    TAILQ_INIT(&cri->images->copies);
    rpc_server_add(server, &runtime__v1__image_service__descriptor, methods, cri);
    return 0;
}
