/* PullImage, into the store that the pod will run from. */
#include <resolv.h>

#include "cri/image/internal.h"
#include "daemon/image/reference.h"
#include "lib/message.h"
#include "lib/text.h"

struct pull {
    struct cri *cri;
    struct rpc_call *call;
    struct rpc_request *request;
    Runtime__V1__PullImageRequest *asked;
    bool for_zone;
};

static void pull_end(struct pull *pull, const char *id, const struct err *failure)
{
    Runtime__V1__PullImageResponse reply = RUNTIME__V1__PULL_IMAGE_RESPONSE__INIT;
    reply.image_ref = (char *)id;
    if (failure)
        rpc_finish(pull->call, failure);
    else
        rpc_reply(pull->call, &reply);
    message_free(pull->asked);
    free(pull);
}

static void on_cancelled(void *owner)
{
    struct pull *pull = owner;
    if (!pull->request)
        return; /* a look at the store, or a copy that others may be waiting for too, is under way */
    rpc_cancel(&pull->request);
    pull_end(pull, NULL, &(struct err){ECANCELED, "cancelled"});
}

static void on_copied(void *pull, const struct provided_image *image, const struct err *failure)
{
    pull_end(pull, failure ? NULL : image->id, failure);
}

static void on_containerd_pulled(void *owner, void *answer, const struct err *failure)
{
    struct pull *pull = owner;
    const char *id = failure ? NULL : ((const Runtime__V1__PullImageResponse *)answer)->image_ref;
    if (id && pull->for_zone)
        image_provide(pull->cri, id, STORE_ZONED, on_copied, pull);
    else
        pull_end(pull, id, failure);
}

static void on_zoned_pulled(void *pull, void *answer, const struct err *failure)
{
    const Hedge__V1__ImageProgress *last = answer;
    if (failure)
        pull_end(pull, NULL, failure);
    else if (last->n_images == 0)
        pull_end(pull, NULL, &(struct err){EAGAIN, "the image was removed in the meantime; try again"});
    else
        pull_end(pull, last->images[0]->id, NULL);
}

/* The credentials point into `auth` and into *decoded, which the caller frees. */
static int read_auth(const Runtime__V1__AuthConfig *auth, const char *host,
                     Hedge__V1__Credentials *credentials, char **decoded, struct err *e)
{
    if (!auth || (*auth->server_address && !server_is_host(auth->server_address, host)))
        return 0;
    credentials->username = auth->username;
    credentials->password = auth->password;
    credentials->identity_token = auth->identity_token;
    credentials->registry_token = auth->registry_token;
    if (*auth->username || !*auth->auth)
        return 0;
    *decoded = xcalloc(strlen(auth->auth) + 1, 1);
    char *colon =
        b64_pton(auth->auth, (uint8_t *)*decoded, strlen(auth->auth)) < 0 ? NULL : strchr(*decoded, ':');
    if (!colon)
        return err_set(e, EINVAL, "\"auth\" in the credentials for %s is not USER:PASSWORD in base64", host);
    *colon = '\0';
    credentials->username = *decoded;
    credentials->password = colon + 1;
    return 0;
}

static int check_pull(const struct pull *pull, const struct findings *findings, const struct reference *name,
                      struct err *e)
{
    if (rpc_is_cancelled(pull->call))
        return err_set(e, ECANCELED, "cancelled");
    if (findings->failure)
        return err_set(e, findings->failure->code, "%s", findings->failure->text);
    if (!*name->digest && names_a_kernel(pull->cri, findings, reference_full(name).text))
        return err_set(e, EACCES,
                       "%s is one of this node's zone kernels or drivers, which a pod cannot replace",
                       reference_short(name).text);
    return 0;
}

static void ask_zoned(void *owner, const struct findings *findings)
{
    struct pull *pull = owner;
    Hedge__V1__Credentials credentials = HEDGE__V1__CREDENTIALS__INIT;
    Hedge__V1__PullRequest request = HEDGE__V1__PULL_REQUEST__INIT;
    request.reference = (char *)spec_reference(pull->asked->image);
    request.credentials = &credentials;
    scoped_free char *decoded = NULL;
    struct reference name;
    struct err e;
    if (reference_parse(request.reference, &name, &e) < 0 || check_pull(pull, findings, &name, &e) < 0 ||
        read_auth(pull->asked->auth, name.host, &credentials, &decoded, &e) < 0)
        pull_end(pull, NULL, &e);
    else
        rpc_ask(&pull->request, on_zoned_images(pull->cri, "Pull", 0), &request, on_zoned_pulled, pull);
}

void pull_image(struct rpc_call *call, const void *message, void *service)
{
    static const struct rpc_observer observer = {.cancelled = on_cancelled};
    const Runtime__V1__PullImageRequest *request = message;
    struct cri *cri = service;
    struct pull *pull = xcalloc(1, sizeof *pull);
    *pull = (struct pull){.cri = cri,
                          .call = call,
                          .asked = message_copy(request),
                          .for_zone = cri->images->is_in_zone(cri, request->sandbox_config)};
    rpc_observe(call, &observer, pull);
    if (!cri->containerd || (pull->for_zone && !cri->settings->kubernetes.pull_through_containerd))
        survey_store(cri, STORE_ZONED, spec_reference(request->image), ask_zoned, pull);
    else
        rpc_ask(&pull->request, on_containerd_images(cri, "PullImage", 0), request, on_containerd_pulled,
                pull);
}
