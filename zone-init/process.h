/* A container's main process or an exec, as PID 1 sees it: from its spawning to its exit message. */
#pragma once

#include "zone-init/cgroup.h"
#include "zone-init/child.h"
#include "zone-init/input.h"
#include "zone-init/output.h"

enum process_state {
    PROCESS_UNBORN,
    PROCESS_STARTING,
    PROCESS_FAILED, /* never ran its program; child.failure says why */
    PROCESS_RUNNING,
    PROCESS_EXITED, /* output may be left to relay */
    PROCESS_FINISHED,
};

/* Starts zeroed. It may be freed when it is failed or finished and its child is not alive. */
struct process {
    enum process_state state;
    struct child child;
    struct input input;
    struct output output;
    uint64_t deadline; /* when to kill it, or 0 */
    uint64_t oom_kills_before;
    bool killed, timed_out, oom_killed;
};

int processes_open(struct err *e);

/* `plan` needs no `stdio`. On failure the process is still unborn. */
int process_spawn(struct process *process, const ProcessSpec *spec, struct child_plan plan,
                  const struct cgroup *cgroup, struct err *e);

/* Gives up on a process that is unborn or starting. */
void process_fail(struct process *process, const struct err *cause);

/* Follows the child from state to state. `cgroup` is NULL if it is gone. */
void process_advance(struct process *process, struct cgroup *cgroup);

/* Unborn, or on its way to its program. */
bool process_is_starting(const struct process *process);

/* True from when it runs its program, for good. */
bool process_has_run(const struct process *process);

/* For a process that has run: sends its output and, last, its exit, which finishes it. */
void process_relay(struct process *process, struct idm_stream *stream, bool ignore_credit);

/* Instead of process_relay, when nobody listens any more. */
void process_abandon(struct process *process);

/* Does nothing unless it is alive. */
int process_signal(struct process *process, uint32_t signal, struct err *e);
