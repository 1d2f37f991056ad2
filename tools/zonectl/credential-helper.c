#include <spawn.h>
#include <sys/wait.h>

#include "lib/file.h"
#include "lib/text.h"
#include "tools/zonectl/credentials.h"

enum { ANSWER_MAX = 64 * 1024 };

/* Returns the descriptor of its output. */
static int helper_start(const char *program, const char *server, pid_t *pid, struct err *e)
{
    int question[2], answer[2];
    if (pipe2(question, O_CLOEXEC | O_NONBLOCK) < 0)
        return err_sys(e, "make a pipe");
    scoped_fd int input = question[0];
    int written = write_all(question[1], server, strlen(server));
    fd_close(&question[1]);
    if (written < 0 || pipe2(answer, O_CLOEXEC) < 0)
        return err_sys(e, "prepare to run %s", program);
    scoped_fd int ours = answer[0], output = answer[1];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    int result =
        posix_spawnp(pid, program, &actions, NULL, (char *[]){(char *)program, "get", NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    return result ? err_code(e, result, "run %s", program) : fd_take(&ours);
}

int credential_helper_ask(const char *helper, const char *server, json_t **answer, struct err *e)
{
    if (strchr(helper, '/'))
        return err_set(e, EINVAL, "the credential helper's name \"%s\" holds a slash", helper);
    scoped_free char *program = xasprintf("docker-credential-%s", helper), *text = xcalloc(ANSWER_MAX + 1, 1);
    pid_t pid = 0;
    int status = 0, output = helper_start(program, server, &pid, e);
    if (output < 0)
        return -1;
    ssize_t size = read_full(output, text, ANSWER_MAX);
    fd_close(&output);
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (size == ANSWER_MAX)
        return err_set(e, EFBIG, "%s's answer is over the limit of %d bytes", program, ANSWER_MAX);
    if (status != 0 && strstr(text, "credentials not found"))
        return 0;
    if (status != 0)
        return err_set(e, EIO, "%s failed; \"echo %s | %s get\" shows why", program, server, program);
    json_t *json = json_loads(text, 0, NULL);
    if (!json_is_object(json)) {
        json_decref(json);
        return err_set(e, EPROTO, "%s's answer is not a JSON object", program);
    }
    *answer = json;
    return 1;
}
