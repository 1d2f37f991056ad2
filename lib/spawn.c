#include "lib/spawn.h"

#include <spawn.h>

pid_t spawn_helper(const struct helper_launch *launch, struct err *e)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int end = MAX(launch->first_fd + launch->fd_count, STDERR_FILENO + 1);
    /* By way of numbers that none of them has, lest one take another's place. */
    int spare = end;
    for (int i = 0; i < launch->fd_count; i++)
        spare = MAX(spare, launch->fds[i] + 1);
    for (int i = 0; i < launch->fd_count; i++)
        posix_spawn_file_actions_adddup2(&actions, launch->fds[i], spare + i);
    for (int i = 0; i < launch->fd_count; i++)
        posix_spawn_file_actions_adddup2(&actions, spare + i, launch->first_fd + i);
    posix_spawn_file_actions_addclosefrom_np(&actions, end);
    pid_t pid = 0;
    int problem = posix_spawn(&pid, launch->path, &actions, NULL, launch->arguments, launch->environment);
    posix_spawn_file_actions_destroy(&actions);
    return problem ? err_code(e, problem, "start %s", launch->path) : pid;
}
