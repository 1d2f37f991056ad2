#include "zone-init/launch.h"

#include <fcntl.h>
#include <linux/keyctl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "zone-init/child.h"
#include "zone-init/confine.h"
#include "zone-init/devices.h"
#include "zone-init/mounts.h"
#include "zone-init/path.h"
#include "zone-init/program.h"
#include "zone-init/userns.h"

static int open_terminal(const TerminalSize *size, struct err *e)
{
    scoped_fd int master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    int locked = 0;
    if (master < 0 || ioctl(master, TIOCSPTLCK, &locked) < 0)
        return err_sys(e, "make a terminal");
    scoped_fd int slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (slave < 0 || ioctl(slave, TIOCSCTTY, 0) < 0)
        return err_sys(e, "open the terminal");
    if (size) {
        struct winsize window = {.ws_row = MIN(size->rows, UINT16_MAX),
                                 .ws_col = MIN(size->columns, UINT16_MAX)};
        if (ioctl(slave, TIOCSWINSZ, &window) < 0)
            return err_sys(e, "set the terminal's size");
    }
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (dup2(slave, fd) < 0)
            return err_sys(e, "use the terminal");
    return child_send_terminal(master, e);
}

/* Opening /dev/stdout checks the owner of the pipe or terminal behind it. */
static int give_streams(const ProcessSpec *spec, uid_t uid, struct err *e)
{
    int first = spec->terminal || spec->open_input ? STDIN_FILENO : STDOUT_FILENO;
    int last = spec->terminal ? STDIN_FILENO : STDERR_FILENO;
    for (int fd = first; uid != 0 && fd <= last; fd++)
        if (fchown(fd, uid, (gid_t)-1) < 0)
            return err_sys(e, "give the standard streams to user %u", uid);
    return 0;
}

/* From the container's root. A link of /proc, such as PID/root, would lead out of it, and is not followed. */
static int enter_directory(const char *directory, bool may_create, struct err *e)
{
    if (!*directory)
        return 0;
    scoped_fd int fd = path_open(AT_FDCWD, directory, PATH_LINKS_ROOTED, O_PATH);
    if (fd < 0 && errno == ENOENT && may_create &&
        (fd = path_open_or_make(AT_FDCWD, directory, PATH_LINKS_ROOTED, S_IFDIR | 0755, 0755, e)) < 0)
        return err_wrap(e, "create the working directory");
    return fd < 0 || fchdir(fd) < 0 ? err_sys(e, "enter the working directory %.256s", directory) : 0;
}

static int report_user(const struct user *user, struct err *e)
{
    struct identity identity = {user->uid, user->gid, (uint32_t)MIN(user->group_count, IDM_GROUPS_MAX), {0}};
    memcpy(identity.groups, user->groups, identity.group_count * sizeof *identity.groups);
    return child_send_identity(&identity, e);
}

/* By name, so that an exec finds the main process's. A kernel may have no keyrings. */
static int join_keyring(uint32_t container, bool is_first, struct err *e)
{
    enum { ALL_TO_POSSESSOR = 0x3f000000, VIEW_READ_SEARCH_LINK_TO_OWNER = 0x1b0000 };
    scoped_free char *name = xasprintf("_ses.%u", container);
    if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, name) < 0 ||
        (is_first && syscall(SYS_keyctl, KEYCTL_SETPERM, KEY_SPEC_SESSION_KEYRING,
                             ALL_TO_POSSESSOR | VIEW_READ_SEARCH_LINK_TO_OWNER) < 0))
        return errno == ENOSYS ? 0 : err_sys(e, "make the session keyring");
    return 0;
}

/* PID 1 catches and ignores no signal, so only the mask is left to reset. */
static int start_session(struct err *e)
{
    sigset_t none;
    sigemptyset(&none);
    umask(022);
    return setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 ? err_sys(e, "start a session") : 0;
}

int launch(const StartContainer *container, const ProcessSpec *exec, struct failure *failure)
{
    struct err *e = &failure->err;
    const ProcessSpec *first = container->process, *spec = exec ? exec : first;
    const Confinement *confinement = container->confinement;
    scoped(user_free) struct user user = {0};
    if (user_resolve(*spec->user ? spec->user : first->user, "/etc", &user, e) < 0 ||
        (confinement && user_add_groups(&user, "/etc", confinement->extra_groups, confinement->n_extra_groups,
                                        confinement->only_extra_groups, e) < 0))
        return -1;

    if (userns_check_user(&user, e) < 0 || (!exec && report_user(&user, e) < 0))
        return -1;

    struct utsname names;
    uname(&names);
    struct environment_defaults defaults = {names.nodename, user.home, spec->terminal};
    scoped(environment_free) struct environment environment = {0};
    if (environment_build(&environment, &defaults, first, exec, e) < 0 || start_session(e) < 0 ||
        join_keyring(container->container, !exec, e) < 0)
        return -1;

    if (spec->terminal &&
        (open_terminal(spec->terminal_size, e) < 0 || (!exec && devices_add_console(e) < 0)))
        return -1;
    if (give_streams(spec, user.uid, e) < 0 ||
        enter_directory(*spec->directory ? spec->directory : first->directory, !exec, e) < 0)
        return -1;
    /* Only now, since the working directory may have had to be made. */
    if (!exec && confinement && confinement->read_only_root && mount_make_read_only("/", e) < 0)
        return -1;
    if (confine_credentials(container, &user, e) < 0)
        return -1;
    return program_run(spec, &environment, confinement, failure);
}
