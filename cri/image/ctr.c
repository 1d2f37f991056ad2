#include "cri/image/ctr.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "daemon/image/reference.h"
#include "lib/text.h"

enum { COMPLAINT_MAX = 600 };

/* Its last line says what went wrong. */
static void explain(const struct ctr *ctr, const siginfo_t *end, struct err *e)
{
    char text[COMPLAINT_MAX + 1] = "";
    off_t from = lseek(ctr->log, 0, SEEK_END) - COMPLAINT_MAX;
    ssize_t size = pread(ctr->log, text, COMPLAINT_MAX, MAX(from, 0));
    while (size > 0 && text[size - 1] == '\n')
        text[--size] = '\0';
    char *newline = strrchr(text, '\n');
    if (end->si_code != CLD_EXITED)
        err_record(e, EIO, "ctr was ended by signal %d", end->si_status);
    else if (*text)
        err_record(e, EIO, "%s", text_make_printable(newline ? newline + 1 : text));
    else
        err_record(e, EIO, "ctr exited with status %d", end->si_status);
}

static int on_exited(sd_event_source *source, const siginfo_t *end, void *userdata)
{
    struct ctr *ctr = userdata;
    struct err e = {0};
    if (end->si_code != CLD_EXITED || end->si_status != 0)
        explain(ctr, end, &e);
    sd_event_source_unref(source);
    ctr->child = NULL;
    ctr->exited(ctr->owner, e.code ? &e : NULL);
    return 0;
}

static int spawn(pid_t *pid, const char *const *arguments, int input, int output, int log)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    int result = posix_spawnp(pid, arguments[0], &actions, NULL, (char *const *)arguments, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

int ctr_start(struct ctr *ctr, const struct cri *cri, const char *id, struct err *e)
{
    ctr->fd = ctr->log = -1;
    if (id && !digest_is_valid(id))
        return err_set(e, EINVAL, "only an image with a SHA-256 id can be copied");
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(e, "make a pipe");
    ctr->fd = ends[id ? 0 : 1];
    scoped_fd int far_end = ends[id ? 1 : 0], null = open("/dev/null", O_RDWR | O_CLOEXEC);
    fcntl(ctr->fd, F_SETPIPE_SZ, (int)MIB); /* only for speed */
    if (null < 0 || fcntl(ctr->fd, F_SETFL, O_NONBLOCK) < 0 ||
        (ctr->log = memfd_create("ctr", MFD_CLOEXEC)) < 0)
        return err_sys(e, "prepare for ctr");

    /* containerd holds the layers of no other platform. */
    const char *address = cri->settings->kubernetes.containerd, *space = CONTAINERD_NAMESPACE;
    const char *importing[] = {"ctr", "--address", address, "-n", space, "images", "import", "-", NULL};
    const char *exporting[] = {"ctr",    "--address",  address,       "-n", space, "images",
                               "export", "--platform", "linux/amd64", "-",  id,    NULL};
    pid_t pid = -1;
    int result = id ? spawn(&pid, exporting, null, far_end, ctr->log)
                    : spawn(&pid, importing, far_end, null, ctr->log);
    if (result != 0)
        return err_set(e, EIO, "run containerd's ctr: %s", strerror(result));
    if ((result = sd_event_add_child(cri->loop, &ctr->child, pid, WEXITED, on_exited, ctr)) >= 0)
        return 0;
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return err_code(e, -result, "watch ctr");
}

void ctr_end(struct ctr *ctr)
{
    fd_close(&ctr->fd);
    fd_close(&ctr->log);
    /* A source that owns its process kills and reaps it as it goes. */
    if (ctr->child)
        sd_event_source_set_child_process_own(ctr->child, true);
    ctr->child = sd_event_source_unref(ctr->child);
}
