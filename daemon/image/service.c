/* The Images service. Its Pull and Import calls are in transfer.c, and Export in export.c. */
#include "daemon/image/internal.h"
#include "lib/message.h"

struct removal {
    struct images *images;
    struct rpc_call *call;
    struct match match;
    Hedge__V1__ImageList *before; /* the one image, as it was */
};

static int look_up(struct images *images, const char *reference, Hedge__V1__ImageList *list, struct err *e)
{
    struct match match;
    if (catalog_match(images, reference, &match, e) == 0)
        return catalog_describe(images, match.id, list, e);
    return e->code == ENOENT || e->code == EINVAL ? 0 : -1;
}

static void list_images(struct rpc_call *call, const void *message, void *images)
{
    const char *reference = ((const Hedge__V1__ListImagesRequest *)message)->reference;
    struct err e;
    scoped_message Hedge__V1__ImageList *list = catalog_new_list();
    if ((*reference ? look_up(images, reference, list, &e) : catalog_describe(images, NULL, list, &e)) < 0)
        rpc_finish(call, &e);
    else
        rpc_reply(call, list);
}

static void measure_images(struct rpc_call *call, const void *request, void *images)
{
    (void)request;
    struct err e;
    Hedge__V1__StoreUsage usage = HEDGE__V1__STORE_USAGE__INIT;
    if (catalog_measure(images, &usage, &e) < 0)
        rpc_finish(call, &e);
    else
        rpc_reply(call, &usage);
}

static void removal_free(struct removal *removal)
{
    message_free(removal->before);
    free(removal);
}

static void removal_swept(void *job)
{
    struct removal *removal = job;
    char *name = removal->match.name.text;
    Hedge__V1__RemovedImage reply = HEDGE__V1__REMOVED_IMAGE__INIT;
    reply.names = *name ? &name : removal->before->images[0]->names;
    reply.n_names = *name ? 1 : removal->before->images[0]->n_names;
    struct err e;
    scoped_message Hedge__Image__Unpacked *remains = catalog_unpacked(removal->images, removal->match.id, &e);
    if (!remains)
        reply.id = removal->match.id;
    rpc_reply(removal->call, &reply);
    removal_free(removal);
}

static int removal_unname(void *job, struct err *e)
{
    const struct removal *removal = job;
    const char *name = removal->match.name.text;
    return store_unname(&removal->images->store, removal->match.id, *name ? name : NULL, e);
}

static void removal_unnamed(void *job, const struct err *failure)
{
    struct removal *removal = job;
    if (!failure) {
        sweep_start(removal->images, removal_swept, removal);
        return;
    }
    rpc_finish(removal->call, failure);
    removal_free(removal);
}

static int removal_check(struct removal *removal, const char *reference, struct err *e)
{
    struct images *images = removal->images;
    if (catalog_match(images, reference, &removal->match, e) < 0 ||
        catalog_describe(images, removal->match.id, removal->before, e) < 0)
        return -1;
    if (removal->before->n_images == 0)
        return err_set(e, ENOENT, "no such image: %s", reference);
    if (*removal->match.name.text && removal->before->images[0]->n_names > 1)
        return 0;
    const char *zone = images->options.user_of(removal->match.id, images->options.context);
    return zone ? err_set(e, EBUSY, "image %s is in use by zone %s", reference, zone) : 0;
}

static void remove_image(struct rpc_call *call, const void *message, void *service)
{
    const Hedge__V1__RemoveImageRequest *request = message;
    struct removal *removal = xcalloc(1, sizeof *removal);
    *removal = (struct removal){.images = service, .call = call, .before = catalog_new_list()};
    struct err e;
    if (removal_check(removal, request->reference, &e) < 0)
        removal_unnamed(removal, &e);
    else
        mailbox_run(removal->images->mailbox, removal_unname, removal_unnamed, removal);
}

void images_serve(struct images *images, struct rpc_server *server)
{
    static const struct rpc_method methods[] = {
        {"Pull", transfer_pull},
        {"Import", transfer_import},
        {"Export", export_image},
        {"List", list_images},
        {"Measure", measure_images},
        {"Remove", remove_image},
        {NULL, NULL},
    };
    rpc_server_add(server, &hedge__v1__images__descriptor, methods, images);
}
