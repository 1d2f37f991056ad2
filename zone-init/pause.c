#include "zone-init/pause.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>

#include "lib/file.h"
#include "zone-init/child.h"
#include "zone-init/mounts.h"
#include "zone-init/userns.h"

#define PAUSE_USER 65535

static struct child child;
static int child_pidfd = -1;
static bool awaited;

/* A container that may trace it must find nothing of the zone's: no file, no privilege, and through the
 * exec, none of PID 1's memory. */
static int run_pause(const void *context, struct failure *failure)
{
    (void)context;
    struct err *e = &failure->err;
    if (file_write_text(AT_FDCWD, "/proc/self/oom_score_adj", "-1000", e) < 0)
        return -1;
    scoped_fd int program = open("/init", O_PATH | O_CLOEXEC);
    if (program < 0)
        return err_sys(e, "open /init");
    if (mount_virtual("tmpfs", STAGE_ROOT, MS_RDONLY | MS_INERT, "mode=555", e) < 0 ||
        mount_change_root(e) < 0)
        return -1;
    if (setgid(userns_outer_gid(PAUSE_USER)) < 0 || setuid(userns_outer_uid(PAUSE_USER)) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || close_range(STDIN_FILENO, STDERR_FILENO, 0) < 0 ||
        setsid() < 0 || signal(SIGCHLD, SIG_IGN) == SIG_ERR)
        return err_sys(e, "shed its privileges");
    fexecve(program, (char *[]){"/" PAUSE_NAME, NULL}, (char *[]){NULL});
    return err_sys(e, "run it");
}

static int require(struct err *e)
{
    if (!child.alive && !awaited) {
        fd_close(&child_pidfd);
        struct child_plan plan = {
            .run = run_pause, .new_namespaces = CLONE_NEWPID | CLONE_NEWNS, .pidfd = &child_pidfd};
        if (child_spawn(&child, &plan, e) < 0)
            return -1;
    }
    awaited = !child.settled || (child.alive && child.failure.err.code);
    if (awaited)
        return 0;
    return child.alive || child_result(&child, e) == 0 ? 1 : -1;
}

int pause_require(int *pidfd, struct err *e)
{
    int ready = require(e);
    *pidfd = child_pidfd;
    return ready < 0 ? err_wrap(e, "start the first process of the shared PID namespace") : ready;
}

void pause_main(void)
{
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    prctl(PR_SET_NAME, PAUSE_NAME, 0, 0, 0);
    for (;;)
        pause();
}
