/* Finds an image for a container, and has it copied if only the other store holds it. A copy goes on whether
 * or not anyone still waits, so that kubelet's next attempt finds it done. */
#include "cri/image/internal.h"
#include "daemon/image/reference.h"
#include "lib/log.h"
#include "lib/text.h"
#include "lib/timer.h"

enum {
    COPIES_RUNNING_MAX = 3,
    /* containerd's CRI learns of an import from an event, a moment later. */
    LOOK_INTERVAL_MS = 50,
    LOOKS_AFTER_SUCCESS = 400,
    LOOKS_AFTER_FAILURE = 20, /* ctr may have failed only to unpack, which containerd then does itself */
};

struct need {
    STAILQ_ENTRY(need) link;
    struct cri *cri;
    char *reference;
    enum image_store store;
    image_provided *provided;
    void *owner;
    struct timer *timer;
};

struct copy {
    TAILQ_ENTRY(copy) link;
    struct cri *cri;
    char *id;
    enum image_store to;
    STAILQ_HEAD(, need) needs;
    bool running;
    int looks_left;
    struct timer *timer;
    struct err failure;
};

/* Exactly one of `image` and `failure` is NULL. */
static void need_end(struct need *need, const Runtime__V1__Image *image, const struct err *failure)
{
    struct provided_image found = {0};
    if (image)
        found = (struct provided_image){image->id, image->n_repo_tags ? image->repo_tags[0] : image->id,
                                        image->n_repo_digests ? image->repo_digests[0] : image->id};
    need->provided(need->owner, image ? &found : NULL, failure);
    free(need->reference);
    free(need);
}

static void start_waiting_copies(struct cri *cri);

static void copy_end(struct copy *copy, const Runtime__V1__Image *image, const struct err *failure)
{
    struct cri *cri = copy->cri;
    TAILQ_REMOVE(&cri->images->copies, copy, link);
    for (struct need *need = STAILQ_FIRST(&copy->needs), *next = NULL; need; need = next) {
        next = STAILQ_NEXT(need, link);
        need_end(need, image, failure);
    }
    free(copy->id);
    free(copy);
    start_waiting_copies(cri);
}

static void copy_fail(struct copy *copy, const struct err *cause)
{
    struct err e = *cause;
    err_prepend(&e, "copy image %s from %s to %s", copy->id, store_name(other_store(copy->to)),
                store_name(copy->to));
    log_warning("%s", e.text);
    copy_end(copy, NULL, &e);
}

static void look_for_arrival(void *owner);

static void on_looked(void *owner, const struct findings *findings)
{
    struct copy *copy = owner;
    if (findings->image) {
        log_info("copied image %s to %s", copy->id, store_name(copy->to));
        copy_end(copy, findings->image, NULL);
    } else if (!findings->failure && copy->looks_left-- > 0) {
        timer_set(&copy->timer, copy->cri->loop, LOOK_INTERVAL_MS, look_for_arrival, copy);
    } else if (copy->failure.code) {
        copy_fail(copy, &copy->failure);
    } else {
        copy_fail(copy, findings->failure ?: &(struct err){EIO, "the import gave no image with that id"});
    }
}

static void look_for_arrival(void *owner)
{
    struct copy *copy = owner;
    survey_store(copy->cri, copy->to, copy->id, on_looked, copy);
}

static void on_transferred(void *owner, const struct err *failure)
{
    struct copy *copy = owner;
    if (failure)
        copy->failure = *failure;
    if (copy->to == STORE_CONTAINERD)
        copy->looks_left = failure ? LOOKS_AFTER_FAILURE : LOOKS_AFTER_SUCCESS;
    look_for_arrival(copy);
}

static void drop_kernel_names(const struct cri *cri, const struct findings *findings,
                              const Runtime__V1__Image *image)
{
    for (size_t i = image->n_repo_tags; i-- > 0;)
        if (names_a_kernel(cri, findings, image->repo_tags[i]))
            listing_drop_tag(findings->merged, image->repo_tags[i]);
}

/* Only the whole of both stores tells which of the image's tags are still its own. */
static void on_listed(void *owner, const struct findings *findings)
{
    struct copy *copy = owner;
    const Runtime__V1__Image *image = listing_with_id(findings->merged, copy->id);
    struct err e;
    if (listing_with_id(findings->held[copy->to], copy->id)) {
        copy_end(copy, image, NULL);
    } else if (findings->failure) {
        copy_fail(copy, findings->failure);
    } else if (image) {
        if (copy->to == STORE_ZONED)
            drop_kernel_names(copy->cri, findings, image);
        transfer_start(copy->cri, image, copy->to, on_transferred, copy);
    } else {
        err_record(&e, ENOENT, "no such image: %s", copy->id);
        copy_end(copy, NULL, &e);
    }
}

static void start_waiting_copies(struct cri *cri)
{
    int running = 0;
    struct copy *copy = NULL;
    TAILQ_FOREACH (copy, &cri->images->copies, link) {
        if (++running > COPIES_RUNNING_MAX)
            return;
        if (!copy->running)
            survey_both(cri, NULL, on_listed, copy);
        copy->running = true;
    }
}

static void wait_for_copy(struct need *need, const char *id)
{
    struct copy *copy = NULL;
    TAILQ_FOREACH (copy, &need->cri->images->copies, link)
        if (copy->to == need->store && text_equal(copy->id, id))
            break;
    if (!copy) {
        copy = xcalloc(1, sizeof *copy);
        *copy = (struct copy){.cri = need->cri, .id = xstrdup(id), .to = need->store};
        STAILQ_INIT(&copy->needs);
        TAILQ_INSERT_TAIL(&need->cri->images->copies, copy, link);
    }
    STAILQ_INSERT_TAIL(&copy->needs, need, link);
    start_waiting_copies(need->cri);
}

static void on_sought(void *owner, const struct findings *findings)
{
    struct need *need = owner;
    const char *id = findings->image ? findings->image->id : need->reference;
    if (findings->image && listing_with_id(findings->held[need->store], id)) {
        need_end(need, findings->image, NULL);
    } else if (findings->failure) {
        need_end(need, NULL, findings->failure);
    } else if (need->cri->containerd && digest_is_valid(id)) {
        wait_for_copy(need, id);
    } else {
        struct err e;
        err_record(&e, ENOENT, "no such image: %s", text_make_printable(need->reference));
        need_end(need, NULL, &e);
    }
}

static void refuse_without_containerd(void *need)
{
    need_end(need, NULL, &(struct err){EINVAL, "this node has no containerd"});
}

void image_provide(struct cri *cri, const char *reference, enum image_store store, image_provided *provided,
                   void *owner)
{
    struct need *need = xcalloc(1, sizeof *need);
    *need = (struct need){
        .cri = cri, .reference = xstrdup(reference), .store = store, .provided = provided, .owner = owner};
    /* kubelet always gives an id, which means the same in both stores. */
    if (store == STORE_CONTAINERD && !cri->containerd)
        timer_set(&need->timer, cri->loop, 0, refuse_without_containerd, need);
    else if (digest_is_valid(reference))
        survey_store(cri, store, reference, on_sought, need);
    else
        survey_both(cri, reference, on_sought, need);
}
