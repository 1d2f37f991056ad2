#include "daemon/image/staging.h"

#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/file.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/text.h"

enum { PROGRESS_TEXT_MAX = 512 };

int staging_make(struct staging *staging, struct intake *intake, struct err *e)
{
    *staging = (struct staging){.intake = intake, .fd = -1};
    scoped_free char *path = xasprintf("%s/staging/XXXXXX", intake->store->directory);
    if (!mkdtemp(path))
        return err_sys(e, "make a directory in %s/staging", intake->store->directory);
    staging->path = pointer_take(path);
    staging->fd = open(staging->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Sticky, so that a helper cannot replace a file once it is ours. */
    if (staging->fd < 0 || fchown(staging->fd, 0, intake->options->settings->zones.first_uid) < 0 ||
        fchmod(staging->fd, S_ISVTX | 0770) < 0)
        return err_sys(e, "prepare %s", staging->path);
    return 0;
}

void staging_remove(struct staging *staging)
{
    struct err e;
    fd_close(&staging->fd);
    if (staging->path && tree_remove(staging->path, &e) < 0)
        log_warning("%s", e.text);
    free(pointer_take(staging->path));
}

int64_t staging_claim(struct staging *staging, const char *name, struct err *e)
{
    scoped_fd int fd = openat(staging->fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return err_set(e, EPROTO, "the image helper left no file %s", name);
    if (status.st_uid != 0 && (fchown(fd, 0, 0) < 0 || fchmod(fd, 0444) < 0 || fsync(fd) < 0))
        return err_sys(e, "store %s", name);
    return status.st_size;
}

/* Of zoned's environment, a helper gets only OpenSSL's choice of instructions and, to pull, a proxy. */
static char **helper_environment(bool pulls)
{
    static const char *const wanted[] = {
        "OPENSSL_ia32cap=", "http_proxy=", "https_proxy=", "all_proxy=", "no_proxy="};
    size_t count = 0;
    char **kept = xcalloc(1, sizeof *kept);
    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < COUNT_OF(wanted); i++)
            if ((pulls || i == 0) && strncasecmp(*variable, wanted[i], strlen(wanted[i])) == 0) {
                kept = xreallocarray(kept, count + 2, sizeof *kept);
                kept[count++] = *variable;
                kept[count] = NULL;
            }
    return kept;
}

static pid_t spawn(const struct intake *intake, const Hedge__Image__Request *request, int channel,
                   struct err *e)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (intake->archive_fd >= 0)
        posix_spawn_file_actions_adddup2(&actions, intake->archive_fd, STDIN_FILENO);
    else
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, channel, CHANNEL_FD);
    posix_spawn_file_actions_addclosefrom_np(&actions, CHANNEL_FD + 1);
    char *arguments[] = {"zone-image", request->pull ? "pull" : request->unpack ? "unpack" : "import", NULL};
    scoped_free char **environment = helper_environment(request->pull);
    pid_t pid = -1;
    int result = posix_spawn(&pid, intake->options->helper_path, &actions, NULL, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    return result == 0 ? pid
                       : err_set(e, EIO, "start %s: %s", intake->options->helper_path, strerror(result));
}

static bool contents_are_valid(const Hedge__Image__Contents *untrusted)
{
    const char *digest = NULL;
    for (size_t i = 0; (digest = contents_blob(untrusted, i)); i++)
        if (!digest_is_valid(digest))
            return false;
    for (size_t i = 0; i < untrusted->n_names; i++)
        if (!reference_is_full(untrusted->names[i]))
            return false;
    return untrusted->n_layers <= IMAGE_LAYERS_MAX && untrusted->n_names <= IMAGE_NAMES_MAX;
}

static int malformed(struct err *e)
{
    return err_set(e, EPROTO, "the image helper sent a malformed report");
}

static int check_outcome(const Hedge__Image__Request *request, const Hedge__Image__Outcome *untrusted,
                         struct err *e)
{
    if (untrusted->error_code) {
        bool is_errno = untrusted->error_code > 0 && untrusted->error_code <= EHWPOISON;
        err_record(e, is_errno ? untrusted->error_code : EIO, "%s", untrusted->error_text);
        text_make_printable(e->text);
        return -1;
    }
    for (size_t i = 0; i < untrusted->n_images; i++)
        if (!contents_are_valid(untrusted->images[i]))
            return malformed(e);
    if (request->unpack)
        return untrusted->unpacked && digest_is_valid(untrusted->unpacked->disk_digest) ? 0 : malformed(e);
    if (request->pull && !digest_is_valid(untrusted->source_digest))
        return malformed(e);
    size_t most = request->pull ? 1 : ARCHIVE_IMAGES_MAX;
    return untrusted->n_images >= 1 && untrusted->n_images <= most ? 0 : malformed(e);
}

static int pass_progress(struct intake *intake, const Hedge__V1__ImageProgress *untrusted, struct err *e)
{
    if (untrusted->n_images || protobuf_c_message_get_packed_size(&untrusted->base) > PROGRESS_TEXT_MAX)
        return malformed(e);
    text_make_printable(untrusted->subject);
    text_make_printable(untrusted->activity);
    if (intake->progress)
        intake->progress(intake, untrusted);
    return 0;
}

static int answer_wanted(struct staging *staging, struct framed *channel,
                         const Hedge__Image__Contents *untrusted, struct err *e)
{
    if (!contents_are_valid(untrusted))
        return malformed(e);
    int stored = store_lend(staging->intake->store, untrusted, staging->fd, e);
    Hedge__Image__Answer answer = HEDGE__IMAGE__ANSWER__INIT;
    answer.image_is_stored = stored > 0;
    return stored < 0 ? -1 : channel_send(channel, &answer, staging->intake->cancel_fd, e);
}

static Hedge__Image__Outcome *converse(struct staging *staging, struct framed *channel,
                                       const Hedge__Image__Request *request, struct err *e)
{
    struct intake *intake = staging->intake;
    if (channel_send(channel, request, intake->cancel_fd, e) < 0)
        return NULL;
    for (;;) {
        scoped_message Hedge__Image__Report *report =
            channel_receive(channel, &hedge__image__report__descriptor, intake->cancel_fd, e);
        if (!report || (report->progress && pass_progress(intake, report->progress, e) < 0) ||
            (report->wanted && request->pull && answer_wanted(staging, channel, report->wanted, e) < 0))
            return NULL;
        if (report->outcome)
            return pointer_take(report->outcome);
    }
}

static void explain_death(int status, struct err *e)
{
    if (WIFSIGNALED(status))
        err_record(e, EIO, "the image helper was ended by signal %d%s", WTERMSIG(status),
                   WTERMSIG(status) == SIGKILL ? "; the node may be out of memory" : "");
    else
        err_record(e, EIO, "the image helper exited with status %d; see zoned's log", WEXITSTATUS(status));
}

Hedge__Image__Outcome *staging_run_helper(struct staging *staging, Hedge__Image__Request *request,
                                          struct err *e)
{
    const struct settings *settings = staging->intake->options->settings;
    request->directory = staging->path;
    request->uid = settings->zones.first_uid;
    request->max_size = settings->images.max_size;
    request->max_files = settings->images.max_files;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        err_record_errno(e, errno, "make a socket for the image helper");
        return NULL;
    }
    scoped(framed_close) struct framed channel = framed_make(ends[0], CHANNEL_MESSAGE_MAX);
    pid_t pid = spawn(staging->intake, request, ends[1], e);
    fd_close(&ends[1]);
    fd_close(&staging->intake->archive_fd);
    if (pid < 0)
        return NULL;
    scoped_message Hedge__Image__Outcome *outcome = converse(staging, &channel, request, e);
    /* It cannot fork, so once it is gone nothing can write to the files that it made. */
    int status = 0;
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (!outcome && (e->code == ECONNRESET || e->code == EPIPE))
        explain_death(status, e);
    return outcome && check_outcome(request, outcome, e) == 0 ? pointer_take(outcome) : NULL;
}
