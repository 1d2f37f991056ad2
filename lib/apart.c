#include "lib/apart.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "lib/file.h"

struct outcome {
    struct err failure;
    uint8_t context[];
};

static _Noreturn void be_the_child(const struct apart *apart, struct outcome *outcome)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    file_write_text(AT_FDCWD, "/proc/self/oom_score_adj", "1000", &outcome->failure);
    alarm(apart->limit_s);
    int fd = dup2(apart->fd, STDERR_FILENO + 1);
    closefrom(STDERR_FILENO + 2);
    int result = apart->work(apart->context, fd, &outcome->failure);
    memcpy(outcome->context, apart->context, apart->context_size);
    _exit(result < 0);
}

int run_apart(const struct apart *apart, struct err *e)
{
    size_t size = sizeof(struct outcome) + apart->context_size;
    struct outcome *outcome = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (outcome == MAP_FAILED)
        return err_sys(e, "map memory");
    pid_t child = fork();
    if (child == 0)
        be_the_child(apart, outcome);
    int status = -1;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        err_record_errno(e, errno, "start a process for %s", apart->name);
    else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        err_record(e, ETIMEDOUT, "%s took more than %u s", apart->name, apart->limit_s);
    else if (WIFSIGNALED(status))
        err_record(e, EIO, "%s crashed", apart->name);
    else if (status)
        *e = outcome->failure;
    else
        memcpy(apart->context, outcome->context, apart->context_size);
    munmap(outcome, size);
    return status == 0 ? 0 : -1;
}
