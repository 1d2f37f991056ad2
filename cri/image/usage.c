/* ImageFsInfo, which always answers: kubelet does not start otherwise. */
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "cri/image/internal.h"
#include "lib/message.h"
#include "lib/units.h"

struct measurement {
    struct cri *cri;
    struct rpc_call *call;
    size_t unanswered;
};

/* Its parts, of which kubelet takes none to be absent. */
struct usage {
    Runtime__V1__FilesystemUsage message;
    Runtime__V1__FilesystemIdentifier place;
    Runtime__V1__UInt64Value bytes, inodes;
    dev_t device;
    double fullness;
};

static bool usage_init(struct usage *usage, const char *path, struct store_usage used)
{
    *usage = (struct usage){RUNTIME__V1__FILESYSTEM_USAGE__INIT,
                            RUNTIME__V1__FILESYSTEM_IDENTIFIER__INIT,
                            RUNTIME__V1__UINT64_VALUE__INIT,
                            RUNTIME__V1__UINT64_VALUE__INIT,
                            0,
                            0};
    usage->message.timestamp = (int64_t)realtime_ns();
    usage->message.fs_id = &usage->place;
    usage->message.used_bytes = &usage->bytes;
    usage->message.inodes_used = &usage->inodes;
    usage->place.mountpoint = (char *)path;
    usage->bytes.value = used.bytes;
    usage->inodes.value = used.inodes;
    struct stat status;
    struct statvfs space;
    if (!path || stat(path, &status) < 0 || statvfs(path, &space) < 0)
        return false;
    usage->device = status.st_dev;
    usage->fullness = space.f_blocks ? 1 - (double)space.f_bavail / (double)space.f_blocks : 0;
    return true;
}

static void answer_when_complete(struct measurement *measurement)
{
    if (--measurement->unanswered > 0)
        return;
    const struct cri *cri = measurement->cri;
    const struct store_usage *last = cri->images->last_usage;
    scoped_free char *store = xasprintf("%s/images", cri->settings->state_directory);
    struct usage ours, theirs;
    if (!usage_init(&ours, store, last[STORE_ZONED]))
        usage_init(&ours, cri->settings->state_directory, last[STORE_ZONED]);
    bool both = usage_init(&theirs, cri->images->containerd_directory, last[STORE_CONTAINERD]);
    bool apart = both && theirs.device != ours.device;
    if (both && !apart) {
        ours.bytes.value += theirs.bytes.value;
        ours.inodes.value += theirs.inodes.value;
    }
    /* kubelet watches only the first, and what it then removes goes from both. */
    bool theirs_first = apart && theirs.fullness > ours.fullness;
    Runtime__V1__FilesystemUsage *filesystems[] = {theirs_first ? &theirs.message : &ours.message,
                                                   theirs_first ? &ours.message : &theirs.message};
    Runtime__V1__ImageFsInfoResponse reply = RUNTIME__V1__IMAGE_FS_INFO_RESPONSE__INIT;
    reply.image_filesystems = reply.container_filesystems = filesystems;
    reply.n_image_filesystems = reply.n_container_filesystems = apart ? 2 : 1;
    rpc_reply(measurement->call, &reply);
    free(measurement);
}

static void on_zoned_usage(void *owner, void *answer, const struct err *failure)
{
    struct measurement *measurement = owner;
    const Hedge__V1__StoreUsage *usage = answer;
    if (!failure)
        measurement->cri->images->last_usage[STORE_ZONED] = (struct store_usage){usage->bytes, usage->files};
    answer_when_complete(measurement);
}

static void on_containerd_usage(void *owner, void *answer, const struct err *failure)
{
    struct measurement *measurement = owner;
    struct cri_images *images = measurement->cri->images;
    const Runtime__V1__ImageFsInfoResponse *info = answer;
    const Runtime__V1__FilesystemUsage *usage =
        !failure && info->n_image_filesystems ? info->image_filesystems[0] : NULL;
    if (usage && usage->fs_id) {
        free(images->containerd_directory);
        images->containerd_directory = xstrdup(usage->fs_id->mountpoint);
        images->last_usage[STORE_CONTAINERD] =
            (struct store_usage){usage->used_bytes ? usage->used_bytes->value : 0,
                                 usage->inodes_used ? usage->inodes_used->value : 0};
    }
    answer_when_complete(measurement);
}

void report_usage(struct rpc_call *call, const void *request, void *service)
{
    struct cri *cri = service;
    struct measurement *measurement = xcalloc(1, sizeof *measurement);
    *measurement = (struct measurement){cri, call, cri->containerd ? STORE_COUNT : 1};
    rpc_ask(NULL, on_zoned_images(cri, "Measure", QUESTION_TIMEOUT_MS),
            &(Hedge__V1__MeasureImagesRequest)HEDGE__V1__MEASURE_IMAGES_REQUEST__INIT, on_zoned_usage,
            measurement);
    if (cri->containerd)
        rpc_ask(NULL, on_containerd_images(cri, "ImageFsInfo", QUESTION_TIMEOUT_MS), request,
                on_containerd_usage, measurement);
}
