#include "tools/node/agent/command.h"

#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

static _Noreturn void become(const struct command_request *request, const int streams[3])
{
    setsid();
    for (int i = 0; i < 3; i++)
        dup2(streams[i], i);
    closefrom(STDERR_FILENO + 1);
    signal(SIGPIPE, SIG_DFL);
    clearenv();
    setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", 1);
    setenv("HOME", "/root", 1);
    setenv("LANG", "C.UTF-8", 1);
    if (request->terminal_type) {
        ioctl(STDIN_FILENO, TIOCSCTTY, 0);
        setenv("TERM", request->terminal_type, 1);
    }
    execvp(request->arguments[0], request->arguments);
    int cause = errno;
    dprintf(STDERR_FILENO, "%s: %s\n", request->arguments[0],
            cause == ENOENT ? "command not found in the root zone" : strerror(cause));
    _exit(cause == ENOENT ? 127 : 126);
}

static int make_terminal(const struct winsize *size, int ours[3], int theirs[3], struct err *e)
{
    if (openpty(&ours[0], &theirs[0], NULL, NULL, size) < 0 || (ours[1] = dup(ours[0])) < 0 ||
        (theirs[1] = dup(theirs[0])) < 0 || (theirs[2] = dup(theirs[0])) < 0)
        return err_sys(e, "make a terminal");
    ours[2] = -1;
    return 0;
}

static int make_pipes(int ours[3], int theirs[3], struct err *e)
{
    for (int i = 0; i < 3; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return err_sys(e, "make a pipe");
        ours[i] = ends[i == STDIN_FILENO];
        theirs[i] = ends[i != STDIN_FILENO];
    }
    return 0;
}

/* A failure ends the process that serves the connection, and that closes what was opened here. */
int command_start(const struct command_request *request, struct command *command, struct err *e)
{
    int theirs[3], *ours = command->streams;
    if ((request->terminal_type ? make_terminal(&request->size, ours, theirs, e)
                                : make_pipes(ours, theirs, e)) < 0)
        return -1;
    /* `started` closes once the command has its own process group, so that no signal can miss it. */
    int started[2];
    if (pipe2(started, O_CLOEXEC) < 0 || (command->pid = fork()) < 0)
        return err_sys(e, "start a process");
    if (command->pid == 0)
        become(request, theirs);
    close(started[1]);
    char nothing;
    if (read(started[0], &nothing, 1) < 0 || (command->exited = pidfd_open(command->pid, 0)) < 0)
        return err_sys(e, "watch the process");
    close(started[0]);
    for (int i = 0; i < 3; i++) {
        close(theirs[i]);
        if (ours[i] >= 0)
            fcntl(ours[i], F_SETFL, O_NONBLOCK);
    }
    return 0;
}

int command_reap(const struct command *command)
{
    int status = 0;
    waitpid(command->pid, &status, 0);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
