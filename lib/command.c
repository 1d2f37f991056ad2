#include "lib/command.h"

#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "lib/file.h"

static int start(const char *const *argv, int output, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    /* In a session of its own, Ctrl-C is left to the caller. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    int result = posix_spawnp(pid, argv[0], &actions, &attributes, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return result;
}

char *command_output(const char *const *argv, struct err *e)
{
    pid_t pid = 0;
    scoped_fd int output = memfd_create("output", MFD_CLOEXEC);
    int status = 0, result = output < 0 ? errno : start(argv, output, &pid);
    if (result || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0) {
        err_record_errno(e, result ?: errno, "run %s", argv[0]);
        return NULL;
    }
    scoped_free char *path = xasprintf("/proc/self/fd/%d", output);
    size_t size = 0;
    scoped_free char *text = file_read(AT_FDCWD, path, 64 * MIB, &size, e);
    if (!text || status == 0)
        return pointer_take(text);
    text[size - (size && text[size - 1] == '\n')] = '\0';
    err_record(e, EIO, "%s failed%s%.600s", argv[0], *text ? ": " : "", text);
    return NULL;
}

int command_run(const char *const *argv, struct err *e)
{
    scoped_free char *output = command_output(argv, e);
    return output ? 0 : -1;
}
