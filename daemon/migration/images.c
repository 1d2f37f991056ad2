/* Images on their way between nodes. Each end is a client of its own image store, and so within its limits.
 */
#include "daemon/migration/internal.h"
#include "lib/message.h"
#include "lib/rpc-client.h"

#define IMAGES (&hedge__v1__images__descriptor)

static void client_close(struct rpc_client **client)
{
    if (*client)
        rpc_client_close(*client);
}
#define scoped_client scoped(client_close) struct rpc_client

static struct rpc_client *call_store(const struct zoned *zoned, struct err *e)
{
    scoped_free char *path = xasprintf("%s/zoned.sock", zoned->settings->runtime_directory);
    return rpc_client_connect(path, e);
}

static Hedge__V1__ImageList *look_up(struct rpc_client *store, char *reference, struct err *e)
{
    Hedge__V1__ListImagesRequest request = HEDGE__V1__LIST_IMAGES_REQUEST__INIT;
    request.reference = reference;
    return rpc_client_call(store, IMAGES, "List", &request, e);
}

int images_name(const struct zoned *zoned, Hedge__Migration__Image *image, struct err *e)
{
    scoped_client *store = call_store(zoned, e);
    scoped_message Hedge__V1__ImageList *list = store ? look_up(store, image->id, e) : NULL;
    if (!list || !list->n_images)
        return list ? err_set(e, ENOENT, "no such image: %s", image->id) : -1;
    Hedge__V1__Naming naming = HEDGE__V1__NAMING__INIT;
    naming.names = list->images[0]->names, naming.n_names = list->images[0]->n_names;
    naming.repo_digests = list->images[0]->repo_digests,
    naming.n_repo_digests = list->images[0]->n_repo_digests;
    image->naming = message_copy(&naming);
    return 0;
}

int images_send(const struct zoned *zoned, struct peer *peer, char *id,
                void (*sent)(void *context, uint64_t bytes), void *context, struct err *e)
{
    Hedge__V1__ExportRequest request = HEDGE__V1__EXPORT_REQUEST__INIT;
    request.reference = id;
    scoped_client *store = call_store(zoned, e);
    if (!store)
        return -1;
    scoped_stream struct rpc_stream *export = rpc_stream_open(store, IMAGES, "Export", &request, false);
    for (int more = 1; more;) {
        scoped_message Hedge__V1__ArchivePiece *piece = NULL;
        if ((more = rpc_stream_receive(export, &piece, e)) < 0 ||
            (more && piece->data.len &&
             peer_send(peer, to_peer(IMAGE_PIECE, .image_piece = piece->data), e) < 0))
            return -1;
        sent(context, more ? piece->data.len : 0);
    }
    scoped_message Hedge__Migration__Message *answer =
        peer_ask(peer, to_peer(IMAGE_PIECE, .image_piece = {0}), SAID(DONE), e);
    return answer ? 0 : -1;
}

static int is_here(struct rpc_client *store, char *reference, struct err *e)
{
    scoped_message Hedge__V1__ImageList *list = look_up(store, reference, e);
    return list ? list->n_images > 0 : -1;
}

/* A name that means another image here goes on doing so. */
static int keep_free_names(struct rpc_client *store, char **names, size_t *count, struct err *e)
{
    for (size_t i = *count; i-- > 0;) {
        int is_taken = is_here(store, names[i], e);
        if (is_taken < 0)
            return -1;
        if (is_taken) {
            free(names[i]);
            names[i] = names[--*count];
        }
    }
    return 0;
}

static int import(struct rpc_client *store, struct peer *peer, const Hedge__Migration__Image *image,
                  struct err *e)
{
    Hedge__V1__ImportRequest request = HEDGE__V1__IMPORT_REQUEST__INIT, piece = request;
    scoped_message Hedge__V1__Naming *naming = request.naming =
        message_copy(image->naming ?: &(Hedge__V1__Naming)HEDGE__V1__NAMING__INIT);
    if (keep_free_names(store, naming->names, &naming->n_names, e) < 0 ||
        keep_free_names(store, naming->repo_digests, &naming->n_repo_digests, e) < 0)
        return -1;
    scoped_stream struct rpc_stream *stream = rpc_stream_open(store, IMAGES, "Import", &request, true);
    /* The store may end the call at the archive's own end, and the rest still has to be read. */
    do {
        scoped_message Hedge__Migration__Message *message = peer_receive(peer, e);
        if (!message || message->kind_case != SAID(IMAGE_PIECE))
            return message ? err_set(e, EPROTO, "an image is cut off") : -1;
        piece.data = message->image_piece;
        rpc_stream_send(stream, piece.data.len ? &piece : NULL);
    } while (piece.data.len);
    scoped_message Hedge__V1__ImageProgress *last = rpc_stream_result(stream, e);
    return last ? peer_send(peer, to_peer(DONE, .done = NO_CONTENT), e)
                : err_wrap(e, "import the image %.80s", image->id);
}

int images_fetch_missing(const struct zoned *zoned, struct peer *peer, const Hedge__Migration__Offer *offer,
                         struct err *e)
{
    Hedge__Migration__Needs needs = HEDGE__MIGRATION__NEEDS__INIT;
    scoped_free uint32_t *missing = needs.images = xcalloc(offer->n_images + 1, sizeof *missing);
    scoped_client *store = call_store(zoned, e);
    for (uint32_t i = 0; store && i < offer->n_images; i++) {
        int is_there = is_here(store, offer->images[i]->id, e);
        if (is_there < 0)
            return -1;
        if (!is_there)
            missing[needs.n_images++] = i;
    }
    if (!store || peer_send(peer, to_peer(NEEDS, .needs = &needs), e) < 0)
        return -1;
    for (size_t i = 0; i < needs.n_images; i++)
        if (import(store, peer, offer->images[missing[i]], e) < 0)
            return -1;
    return 0;
}
