#include "zone-driver/gpu/server.h"

#include <glob.h>
#include <grp.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/file.h"
#include "lib/gpu-share.h"
#include "lib/log.h"
#include "lib/netlink.h"
#include "lib/text.h"
#include "zone-driver/opencl/layer.h"

#define CGROUPS "/sys/fs/cgroup"
#define MS_INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

enum { FIRST_USER = 100000, TASKS_MAX = 512, TRIAL_QUOTA = 4096, TRIAL_S = 120 };

static struct {
    glob_t paths;
    dev_t *numbers;
} files;

static int find_files(char **patterns, struct err *e)
{
    glob("/dev/{null,zero,random,urandom}", GLOB_BRACE, NULL, &files.paths);
    for (; *patterns; patterns++)
        if (glob(*patterns, GLOB_APPEND, NULL, &files.paths) != 0)
            return err_set(e, ENODEV, "there is no device file %s; does the kernel have the driver?",
                           *patterns);
    files.numbers = xcalloc(files.paths.gl_pathc + 1, sizeof *files.numbers);
    for (size_t i = 0; i < files.paths.gl_pathc; i++) {
        struct stat status;
        if (stat(files.paths.gl_pathv[i], &status) == 0 && S_ISCHR(status.st_mode))
            files.numbers[i] = status.st_rdev;
    }
    return 0;
}

static int make_device(const char *path, dev_t number, struct err *e)
{
    scoped_free char *directory = xstrndup(path, (size_t)(strrchr(path, '/') - path));
    if (dir_make(directory, 0755, e) < 0)
        return -1;
    return mknod(path, S_IFCHR | 0666, number) < 0 && errno != EEXIST ? err_sys(e, "make %s", path) : 0;
}

static int make_devices(struct err *e)
{
    if (mount("tmpfs", "/dev", "tmpfs", MS_NOSUID | MS_NOEXEC, "mode=755") < 0 ||
        mkdir("/dev/shm", 01777) < 0)
        return err_sys(e, "mount /dev");
    for (size_t i = 0; i < files.paths.gl_pathc; i++)
        if (files.numbers[i] && make_device(files.paths.gl_pathv[i], files.numbers[i], e) < 0)
            return -1;
    return 0;
}

/* All that it can write is its own, and counts as its memory. */
static int make_view(struct err *e)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
    if (mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &read_only, sizeof read_only) < 0 ||
        umount2(CGROUPS, MNT_DETACH) < 0 || mount("proc", "/proc", "proc", MS_INERT, NULL) < 0 ||
        mount("tmpfs", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, NULL) < 0)
        return err_sys(e, "mount its filesystems");
    return make_devices(e);
}

static int raise_loopback(struct err *e)
{
    struct netlink_request request;
    netlink_begin_link(&request, LOOPBACK_INDEX, IFF_UP);
    scoped_fd int fd = netlink_open(e);
    return fd < 0 ? -1 : netlink_change(fd, &request.header, 0, e);
}

static int confine(unsigned share, uid_t user, struct err *e)
{
    scoped_free char *group = xasprintf(CGROUPS "/share%u/cgroup.procs", share);
    mode_t usual = umask(0);
    if (file_write_text(AT_FDCWD, group, "0", e) < 0 || make_view(e) < 0 || raise_loopback(e) < 0)
        return -1;
    umask(usual);
    sigset_t none;
    sigemptyset(&none);
    if (sigprocmask(SIG_SETMASK, &none, NULL) < 0 || setsid() < 0 || chdir("/tmp") < 0 ||
        setgroups(0, NULL) < 0 || setgid(user) < 0 || setuid(user) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return err_sys(e, "drop its privileges");
    return 0;
}

/* Our output is our offer, and a server must not fill our log. */
static int run(char *const *command, uint64_t quota, bool is_heard, struct err *e)
{
    scoped_free char *bytes = xasprintf("%ju", (uintmax_t)quota);
    scoped_fd int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing >= 0 && setenv(LAYER_QUOTA_VARIABLE, bytes, true) == 0 &&
        setenv("OPENCL_LAYERS", GPU_SERVER_HOME "/lib/libhedge-layer.so", true) == 0 &&
        setenv("OCL_ICD_VENDORS", "/etc/OpenCL/vendors", false) == 0 && setenv("HOME", "/tmp", true) == 0 &&
        dup2(nothing, STDIN_FILENO) >= 0 && dup2(nothing, STDOUT_FILENO) >= 0 &&
        (is_heard || dup2(nothing, STDERR_FILENO) >= 0))
        execv(command[0], command);
    return err_sys(e, "run %s", command[0]);
}

static pid_t start(char *const *command, unsigned share, uint64_t quota, bool is_heard, struct err *e)
{
    /* No two have one user, since the kernel keeps keys and counts for each. */
    static uid_t user = FIRST_USER;
    user++;
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | SIGCHLD,
                               0, 0, 0, 0);
    if (pid)
        return pid < 0 ? err_sys(e, "start a server") : pid;
    if (confine(share, user, e) == 0)
        run(command, quota, is_heard, e);
    log_error("the server of share %u: %s", share, e->text);
    _exit(EXIT_FAILURE);
}

pid_t server_start(const struct server_terms *terms, unsigned share, struct err *e)
{
    scoped_free char *port = xasprintf("--port=%d", GPU_FIRST_PORT);
    char program[] = GPU_SERVER_HOME "/bin/pocld";
    return start((char *[]){program, "--address=127.0.0.1", port, NULL}, share, terms->quota, false, e);
}

static int make_cgroups(const struct server_terms *terms, struct err *e)
{
    if (dir_make(CGROUPS "/own", 0755, e) < 0 ||
        file_write_text(AT_FDCWD, CGROUPS "/own/cgroup.procs", "0", e) < 0 ||
        file_write_text(AT_FDCWD, CGROUPS "/cgroup.subtree_control", "+cpu +memory +pids", e) < 0)
        return -1;
    for (unsigned share = 0; share < terms->shares; share++) {
        scoped_free char *path = xasprintf(CGROUPS "/share%u", share);
        if (dir_make(path, 0755, e) < 0)
            return -1;
        scoped_fd int group = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (file_write_number(group, "memory.max", terms->memory, e) < 0 ||
            file_write_number(group, "memory.oom.group", 1, e) < 0 ||
            file_write_number(group, "pids.max", TASKS_MAX, e) < 0)
            return -1;
    }
    return 0;
}

int servers_prepare(const struct server_terms *terms, struct err *e)
{
    /* A kernel without them has no such file. */
    file_write_text(AT_FDCWD, "/proc/sys/user/max_user_namespaces", "0", &(struct err){0});
    file_write_text(AT_FDCWD, "/proc/sys/kernel/dmesg_restrict", "1", &(struct err){0});
    if (dir_make("/tmp", 01777, e) < 0 || find_files(terms->files, e) < 0 || make_cgroups(terms, e) < 0)
        return -1;
    pid_t trial = start((char *[]){GPU_SERVER_HOME "/bin/opencl-trial", NULL}, 0, TRIAL_QUOTA, true, e);
    int status = 0;
    if (trial < 0)
        return -1;
    scoped_fd int process = pidfd_open(trial, 0);
    if (poll(&(struct pollfd){process, POLLIN, 0}, 1, TRIAL_S * 1000) <= 0 || waitpid(trial, &status, 0) < 0)
        return err_set(e, ETIMEDOUT, "a trial of OpenCL has not ended within %d s", TRIAL_S);
    /* It has said why, and those are to be our last words. */
    if (WIFEXITED(status) && WEXITSTATUS(status))
        _exit(EXIT_FAILURE);
    return status ? err_set(e, EIO, "a trial of OpenCL has died of signal %d", WTERMSIG(status)) : 0;
}
