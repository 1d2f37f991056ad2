#include "tools/node/stage.h"

#include <fts.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/text.h"
#include "tools/node/link/protocol.h"
#include "tools/node/link/wire.h"

enum { ANSWER_DEADLINE_MS = 120000 };

static int await_answer(struct wire *wire, struct wire_frame *answer, struct err *e)
{
    if (wire_await(wire, answer, ANSWER_DEADLINE_MS, e) < 0)
        return -1;
    return answer->type == NODE_SYNC_FAILED ? err_set(e, EIO, "%.*s", (int)answer->size, answer->body) : 0;
}

static int send_link(struct wire *wire, const char *path, struct err *e)
{
    char target[PATH_MAX];
    ssize_t size = readlink(path, target, sizeof target);
    if (size < 0)
        return err_sys(e, "read %s", path);
    wire_put(wire, NODE_SYNC_DATA, 0, target, (size_t)size);
    return 0;
}

static int send_file(struct wire *wire, const char *path, struct err *e)
{
    static char chunk[WIRE_BODY_MAX];
    scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = -1;
    while (fd >= 0 && (size = read_full(fd, chunk, sizeof chunk)) > 0) {
        wire_put(wire, NODE_SYNC_DATA, 0, chunk, (size_t)size);
        if (wire_drain(wire, ANSWER_DEADLINE_MS, e) < 0)
            return -1;
    }
    return size < 0 ? err_sys(e, "read %s", path) : 0;
}

static int offer_entry(struct wire *wire, const FTSENT *entry, const char *installed_path, struct err *e)
{
    const struct stat *status = entry->fts_statp;
    bool is_link = S_ISLNK(status->st_mode);
    /* The builder's umask must not decide who may run a program in the root zone. */
    mode_t permissions = is_link ? 0777 : status->st_mode & S_IXUSR ? 0755 : 0644;
    struct node_sync_offer offer = {.size = status->st_size,
                                    .modified_s = status->st_mtim.tv_sec,
                                    .modified_ns = status->st_mtim.tv_nsec,
                                    .mode = (status->st_mode & S_IFMT) | permissions};
    if ((size_t)snprintf(offer.path, sizeof offer.path, "%s", installed_path) >= sizeof offer.path)
        return err_code(e, ENAMETOOLONG, "%s", entry->fts_name);

    struct wire_frame answer;
    wire_put(wire, NODE_SYNC_OFFER, 0, &offer, sizeof offer);
    if (await_answer(wire, &answer, e) < 0)
        return -1;
    if (answer.type != NODE_SYNC_WANT)
        return 0;
    if ((is_link ? send_link : send_file)(wire, entry->fts_path, e) < 0)
        return -1;
    wire_put(wire, NODE_SYNC_DATA, 0, NULL, 0);
    return await_answer(wire, &answer, e);
}

static int offer_tree(struct wire *wire, char *root, struct err *e)
{
    FTS *tree = fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!tree)
        return err_sys(e, "read %s", root);
    int result = 0;
    for (const FTSENT *entry; result == 0 && (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
            result = offer_entry(wire, entry, entry->fts_path + strlen(root), e);
        else if (entry->fts_errno)
            result = err_code(e, entry->fts_errno, "read %s", entry->fts_path);
        else if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP)
            result = err_set(e, EINVAL, "%s is no file, link or directory", entry->fts_path);
    }
    fts_close(tree);
    return result;
}

int node_stage_install(const struct node *node, struct err *e)
{
    struct node_path stage = node_build_file("stage");
    if (access(stage.text, F_OK) < 0 && errno == ENOENT)
        return 0;
    scoped(wire_close) struct wire wire = {.fd = node_connect(node, NODE_SYNC_SOCKET, e)};
    if (wire.fd < 0 || offer_tree(&wire, stage.text, e) < 0)
        return -1;

    struct wire_frame answer;
    uint32_t changes;
    wire_put(&wire, NODE_SYNC_FINISH, 0, NULL, 0);
    if (await_answer(&wire, &answer, e) < 0 || wire_unpack(&answer, &changes, sizeof changes, e) < 0)
        return -1;
    return (int)changes;
}
