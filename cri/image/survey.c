/* Asks the stores what they hold, and settles the tags on which they disagree. */
#include "cri/image/internal.h"
#include "cri/image/kernels.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"
#include "proto/containerd-images.pb-c.h"

struct survey {
    struct cri *cri;
    char *reference;
    surveyed *done;
    void *owner;
    size_t unanswered;
    struct findings findings;
    struct err failure;
    Hedge__V1__ImageList *zoned; /* its own answer, which says how old its names are */
};

struct dispute {
    struct survey *survey;
    const char *tag;
    uint64_t zoned_named_at;
};

static void conclude(struct survey *survey)
{
    struct findings *findings = &survey->findings;
    findings->zoned = survey->zoned;
    findings->merged = listing_new();
    for (size_t store = 0; store < STORE_COUNT; store++)
        listing_add_all(findings->merged, findings->held[store]);
    findings->image = survey->reference ? listing_choose(findings->merged, survey->reference) : NULL;
    survey->done(survey->owner, findings);
    for (size_t store = 0; store < STORE_COUNT; store++)
        message_free(findings->held[store]);
    message_free(findings->merged);
    message_free(survey->zoned);
    free(survey->reference);
    free(survey);
}

static void on_record(void *owner, void *answer, const struct err *failure)
{
    scoped_free struct dispute *dispute = owner;
    struct survey *survey = dispute->survey;
    const Containerd__Services__Images__V1__GetImageResponse *record = answer;
    const Containerd__Services__Images__V1__Timestamp *time =
        !failure && record->image ? record->image->updated_at : NULL;
    bool zoned_lost = time && time->seconds * NS_PER_S + time->nanos > dispute->zoned_named_at;
    listing_drop_tag(survey->findings.held[zoned_lost ? STORE_ZONED : STORE_CONTAINERD], dispute->tag);
    if (--survey->unanswered == 0)
        conclude(survey);
}

static void dispute_tags(struct survey *survey, const Hedge__V1__Image *image)
{
    for (size_t i = 0; i < MIN(image->n_names, image->n_named_at); i++) {
        const Runtime__V1__Image *rival =
            listing_with_tag(survey->findings.held[STORE_CONTAINERD], image->names[i]);
        if (!rival || text_equal(rival->id, image->id))
            continue;
        struct dispute dispute = {survey, image->names[i], image->named_at[i]};
        Containerd__Services__Images__V1__GetImageRequest request =
            CONTAINERD__SERVICES__IMAGES__V1__GET_IMAGE_REQUEST__INIT;
        request.name = image->names[i];
        struct rpc_target target = {survey->cri->containerd,
                                    &containerd__services__images__v1__images__descriptor, "Get",
                                    QUESTION_TIMEOUT_MS};
        survey->unanswered++;
        rpc_ask(NULL, target, &request, on_record, xmemdup(&dispute, sizeof dispute));
    }
}

static void store_answered(struct survey *survey, enum image_store store, listing *held,
                           const struct err *failure)
{
    survey->findings.held[store] = held;
    if (failure) {
        survey->failure = *failure;
        survey->findings.failure = &survey->failure;
        err_prepend(&survey->failure, "ask %s for its images", store_name(store));
    }
    if (--survey->unanswered > 0)
        return;
    for (size_t i = 0; survey->zoned && i < survey->zoned->n_images; i++)
        dispute_tags(survey, survey->zoned->images[i]);
    if (survey->unanswered == 0)
        conclude(survey);
}

/* Not every kernel, or a pod could fill the disk with images that are never collected. */
static bool is_pinned(const struct cri *cri, const Hedge__V1__Image *image)
{
    bool pinned = image->built_in;
    for (size_t i = 0; i < image->n_names; i++)
        pinned |= (*image->kernel_version && kernel_is_allowed(cri->settings, image->names[i])) ||
                  image_is_for_drivers(cri->settings, image->names[i]);
    return pinned;
}

static void on_zoned_list(void *owner, void *answer, const struct err *failure)
{
    struct survey *survey = owner;
    listing *held = NULL;
    if (answer) {
        survey->zoned = message_copy(answer);
        held = listing_new();
        for (size_t i = 0; i < survey->zoned->n_images; i++)
            listing_add_zoned(held, survey->zoned->images[i],
                              is_pinned(survey->cri, survey->zoned->images[i]));
    }
    store_answered(survey, STORE_ZONED, held, failure);
}

static void on_containerd_list(void *survey, void *answer, const struct err *failure)
{
    store_answered(survey, STORE_CONTAINERD, answer ? message_copy(answer) : NULL, failure);
}

static void on_containerd_status(void *survey, void *answer, const struct err *failure)
{
    const Runtime__V1__ImageStatusResponse *status = answer;
    listing *held = status ? listing_new() : NULL;
    if (status && status->image)
        listing_add(held, status->image);
    store_answered(survey, STORE_CONTAINERD, held, failure);
}

static void ask(struct survey *survey, enum image_store store)
{
    survey->unanswered++;
    if (store == STORE_ZONED) {
        Hedge__V1__ListImagesRequest request = HEDGE__V1__LIST_IMAGES_REQUEST__INIT;
        request.reference = survey->reference;
        rpc_ask(NULL, on_zoned_images(survey->cri, "List", QUESTION_TIMEOUT_MS), &request, on_zoned_list,
                survey);
    } else if (survey->reference) {
        Runtime__V1__ImageSpec spec = RUNTIME__V1__IMAGE_SPEC__INIT;
        spec.image = survey->reference;
        Runtime__V1__ImageStatusRequest request = RUNTIME__V1__IMAGE_STATUS_REQUEST__INIT;
        request.image = &spec;
        rpc_ask(NULL, on_containerd_images(survey->cri, "ImageStatus", QUESTION_TIMEOUT_MS), &request,
                on_containerd_status, survey);
    } else {
        Runtime__V1__ListImagesRequest request = RUNTIME__V1__LIST_IMAGES_REQUEST__INIT;
        rpc_ask(NULL, on_containerd_images(survey->cri, "ListImages", QUESTION_TIMEOUT_MS), &request,
                on_containerd_list, survey);
    }
}

static struct survey *survey_new(struct cri *cri, const char *reference, surveyed *done, void *owner)
{
    /* To zoned an empty reference would mean every image. No image has this one either. */
    const char *asked = reference && !*reference ? "-" : reference;
    struct survey survey = {
        .cri = cri, .reference = asked ? xstrdup(asked) : NULL, .done = done, .owner = owner};
    return xmemdup(&survey, sizeof survey);
}

void survey_store(struct cri *cri, enum image_store store, const char *reference, surveyed *done, void *owner)
{
    ask(survey_new(cri, reference, done, owner), store);
}

void survey_both(struct cri *cri, const char *reference, surveyed *done, void *owner)
{
    struct survey *survey = survey_new(cri, reference, done, owner);
    ask(survey, STORE_ZONED);
    if (cri->containerd)
        ask(survey, STORE_CONTAINERD);
}

bool names_a_kernel(const struct cri *cri, const struct findings *findings, const char *name)
{
    bool found = kernel_is_default(cri->settings, name) || image_is_for_drivers(cri->settings, name);
    for (size_t i = 0; i < findings->zoned->n_images; i++) {
        const Hedge__V1__Image *image = findings->zoned->images[i];
        for (size_t n = 0; *image->kernel_version && n < image->n_names; n++)
            found |= text_equal(image->names[n], name);
    }
    return found;
}
