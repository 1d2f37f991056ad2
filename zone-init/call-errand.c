/* Calls whose work may block, and so is done by a child. It finishes even if its call is lost. */
#include "zone-init/call.h"
#include "zone-init/configure.h"
#include "zone-init/contents.h"
#include "zone-init/link.h"
#include "zone-init/loop.h"
#include "zone-init/volume.h"

static bool link_is_taken;

static int run_errand(const void *context, struct failure *failure)
{
    const ToZone *request = context;
    struct err *e = &failure->err;
    switch (request->kind_case) {
    case TO_ZONE(LINK):
        return link_apply(request->link, e);
    case TO_ZONE(PUT_VOLUMES):
        return volumes_put(request->put_volumes, e);
    case TO_ZONE(DROP_VOLUME):
        return volume_drop_disk(request->drop_volume->volume, e);
    default:
        /* A lower memory limit is not set until the kernel has reclaimed the difference. */
        return cgroup_set_limits(container_find(request->update->container)->cgroup.directory,
                                 request->update, e);
    }
}

static void end_errand(struct call *call, int result, const struct err *e)
{
    if (call->request->kind_case == TO_ZONE(LINK))
        link_is_taken = false;
    else if (call->request->kind_case == TO_ZONE(PUT_VOLUMES))
        volumes_give_back(call->request->put_volumes);
    free(pointer_take(call->errand));
    loop_again(); /* an older call may be waiting for its turn */
    if (result < 0)
        call_fail(call, e);
    else
        call_succeed(call);
}

static void begin_errand(struct call *call, int keep)
{
    struct child_plan plan = {.run = run_errand, .context = call->request, .keep = keep};
    struct err e;
    call->errand = xcalloc(1, sizeof *call->errand);
    if (child_spawn(call->errand, &plan, &e) < 0)
        end_errand(call, -1, &e);
}

static void begin_link(struct call *call)
{
    if (link_is_taken)
        return;
    link_is_taken = true;
    begin_errand(call, 0);
}

static void begin_update(struct call *call)
{
    const struct container *container = call_require_container(call, call->request->update->container);
    if (!container || process_is_starting(&container->main))
        return;
    if (container->main.state == PROCESS_RUNNING)
        begin_errand(call, container->cgroup.directory);
    else
        call_fail(call, &(struct err){ESRCH, "the container is not running"});
}

static void put_share(struct call *call, const Volume *wanted)
{
    struct err e;
    const Hedge__Share__Pages *pages = volume_put_share(wanted, &e);
    if (pages)
        call_end_with(call, from_zone(SHARED, .shared = (Hedge__Share__Pages *)pages));
    else
        call_fail(call, &e);
}

static void begin_put(struct call *call)
{
    const PutVolumes *request = call->request->put_volumes;
    if (request->n_volumes == 1 && request->volumes[0]->share) {
        /* FUSE may be one of the modules that come with the configuration. */
        if (configure_is_settled())
            put_share(call, request->volumes[0]);
        return;
    }
    struct err e;
    int taken = volumes_take(request, &e);
    if (taken < 0)
        call_fail(call, &e);
    else if (taken)
        begin_errand(call, 0);
}

static void begin_drop(struct call *call)
{
    uint32_t id = call->request->drop_volume->volume;
    struct err e;
    if (volume_is_taken(id))
        return;
    if (volume_is_disk(id))
        begin_errand(call, 0);
    else if (volume_drop(id, &e) < 0)
        call_fail(call, &e);
    else
        call_succeed(call);
}

/* Reading a tmpfs cannot block, so it needs no child. */
static int send_file_end(struct call *call, struct err *e)
{
    const Hedge__Idm__ReadFile *request = call->request->read_file;
    if (!volume_is_tmpfs(request->volume))
        return err_set(e, EINVAL, "volume %u is not a tmpfs, so its files cannot be read back",
                       request->volume);
    size_t size = MIN(request->last_bytes, IDM_OUTPUT_MAX);
    scoped_free uint8_t *data = xcalloc(size + 1, 1);
    scoped_fd int root = volume_open(request->volume, e);
    ssize_t count = root < 0 ? -1 : contents_read_end(root, request->path, data, size, e);
    if (count < 0)
        return -1;
    call_send(call, from_zone(OUTPUT, .output = {(size_t)count, data}));
    return 0;
}

static void read_file(struct call *call)
{
    struct err e;
    if (send_file_end(call, &e) < 0)
        call_fail(call, &e);
    else
        call_succeed(call);
}

void errand_call_advance(struct call *call)
{
    struct err e;
    if (call->errand && !call->errand->alive)
        end_errand(call, child_result(call->errand, &e), &e);
    if (call->errand || !call->stream)
        return;
    switch (call->request->kind_case) {
    case TO_ZONE(LINK):
        return begin_link(call);
    case TO_ZONE(PUT_VOLUMES):
        return begin_put(call);
    case TO_ZONE(DROP_VOLUME):
        return begin_drop(call);
    case TO_ZONE(READ_FILE):
        return read_file(call);
    default:
        return begin_update(call);
    }
}
