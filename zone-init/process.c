#include "zone-init/process.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "lib/units.h"
#include "zone-init/loop.h"

static int null_fd = -1;

int processes_open(struct err *e)
{
    null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    return null_fd < 0 ? err_sys(e, "open /dev/null") : 0;
}

/* Makes the pipe for the process's descriptor `number`, and keeps our end. Only that one is non-blocking. */
static int add_pipe(struct process *process, int number, int *theirs, struct err *e)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(e, "make a pipe");
    bool is_input = number == STDIN_FILENO;
    scoped_fd int ours = ends[is_input];
    *theirs = ends[!is_input];
    if (fcntl(ours, F_SETFL, O_NONBLOCK) < 0)
        return err_sys(e, "set up a pipe");
    if (is_input)
        return input_open(&process->input, fd_take(&ours), false, e);
    return output_add(&process->output, number == STDOUT_FILENO ? OUTPUT_STDOUT : OUTPUT_STDERR,
                      fd_take(&ours), e);
}

static void close_streams(struct process *process)
{
    input_close(&process->input);
    output_abandon(&process->output);
}

int process_spawn(struct process *process, const ProcessSpec *spec, struct child_plan plan,
                  const struct cgroup *cgroup, struct err *e)
{
    int stdio[] = {null_fd, null_fd, null_fd};
    int result = 0;
    for (int fd = !spec->open_input; !spec->terminal && result == 0 && fd <= STDERR_FILENO; fd++)
        result = add_pipe(process, fd, &stdio[fd], e);
    plan.stdio = stdio;
    if (result == 0)
        result = child_spawn(&process->child, &plan, e);
    for (size_t i = 0; i < COUNT_OF(stdio); i++)
        if (stdio[i] != null_fd)
            close(stdio[i]);
    if (result < 0) {
        close_streams(process);
        return -1;
    }
    process->state = PROCESS_STARTING;
    process->oom_kills_before = cgroup->oom_kills;
    return 0;
}

void process_fail(struct process *process, const struct err *cause)
{
    if (process->child.alive)
        kill(process->child.pid, SIGKILL);
    if (!process->child.failure.err.code)
        process->child.failure.err = *cause;
    if (process->state == PROCESS_UNBORN)
        process->state = PROCESS_FAILED;
}

static int adopt_terminal(struct process *process, struct err *e)
{
    int master = fd_take(&process->child.terminal);
    if (output_add(&process->output, OUTPUT_TERMINAL, master, e) < 0)
        return -1;
    int copy = fcntl(master, F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? err_sys(e, "take over the terminal") : input_open(&process->input, copy, true, e);
}

static void conclude_start(struct process *process)
{
    struct err e;
    if (process->child.terminal >= 0 && adopt_terminal(process, &e) < 0)
        process_fail(process, &e);
    process->state = process->child.failure.err.code ? PROCESS_FAILED : PROCESS_RUNNING;
    if (process->state == PROCESS_FAILED)
        close_streams(process);
}

/* A shell passes its child's death on as an exit code. */
static bool looks_killed(int wait_status)
{
    return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) == SIGKILL
                                    : WEXITSTATUS(wait_status) == 128 + SIGKILL;
}

static void conclude_run(struct process *process, struct cgroup *cgroup)
{
    int status = process->child.wait_status;
    process->state = PROCESS_EXITED;
    process->timed_out &= WIFSIGNALED(status);
    process->oom_killed = cgroup && !process->killed && looks_killed(status) &&
                          cgroup_blame_oom(cgroup, process->oom_kills_before);
    /* First, or what a background process writes at the end of its input might count as the output. */
    output_note_exit(&process->output);
    input_close(&process->input);
}

static void enforce_deadline(struct process *process)
{
    if (monotonic_ns() < process->deadline) {
        loop_wake_at(process->deadline);
        return;
    }
    /* With its process group, which it may not have made yet. */
    kill(process->child.pid, SIGKILL);
    kill(-process->child.pid, SIGKILL);
    process->killed = process->timed_out = true;
    process->deadline = 0;
}

void process_advance(struct process *process, struct cgroup *cgroup)
{
    if (process->child.alive && process->deadline)
        enforce_deadline(process);
    if (process->state == PROCESS_STARTING && process->child.settled)
        conclude_start(process);
    if (process->state == PROCESS_RUNNING && !process->child.alive)
        conclude_run(process, cgroup);
    input_advance(&process->input);
}

bool process_is_starting(const struct process *process)
{
    return process->state == PROCESS_UNBORN || process->state == PROCESS_STARTING;
}

bool process_has_run(const struct process *process)
{
    return process->state >= PROCESS_RUNNING;
}

void process_relay(struct process *process, struct idm_stream *stream, bool ignore_credit)
{
    if (!output_relay(&process->output, stream, ignore_credit))
        return;
    Exit exit = HEDGE__IDM__EXIT__INIT;
    exit.wait_status = (uint32_t)process->child.wait_status;
    exit.oom_killed = process->oom_killed;
    exit.timed_out = process->timed_out;
    struct err e;
    idm_send(stream, from_zone(EXIT, .exit = &exit), &e);
    process->state = PROCESS_FINISHED;
}

void process_abandon(struct process *process)
{
    input_abandon(&process->input);
    output_abandon(&process->output);
    if (process->state == PROCESS_EXITED)
        process->state = PROCESS_FINISHED;
}

int process_signal(struct process *process, uint32_t signal, struct err *e)
{
    if (signal >= NSIG)
        return err_set(e, EINVAL, "there is no signal %u", signal);
    if (!process->child.alive)
        return 0;
    process->killed |= signal == SIGKILL;
    return kill(process->child.pid, (int)signal) < 0 ? err_sys(e, "send signal %u", signal) : 0;
}
