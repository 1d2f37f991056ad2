/* Real children, pipes and terminals, relayed to a stream whose credit the tests control. */
#include <dirent.h>
#include <pty.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <utmp.h>

#include "lib/file.h"
#include "lib/units.h"
#include "zone-init/loop.h"
#include "zone-init/process.h"

#include <cmocka.h>

#define SEQ_BYTES 1288895 /* of `seq 200000` */

static struct idm_stream {
    int64_t credit;
    struct capture {
        char data[2 * MIB];
        size_t size;
    } out, err;
    bool exited;
    Exit exit;
} stream;

static struct process process;
static struct cgroup cgroup;
static struct err e;
static bool listening;
static unsigned seed = 1;
static char *done_fifo; /* $DONE in scripts */
static char events_file[] = "/tmp/hedge-init-relay-XXXXXX";

bool idm_can_send(const struct idm_stream *to)
{
    return to->credit > 0;
}

int idm_send(struct idm_stream *to, const void *protobuf_message, struct err *failure)
{
    (void)failure;
    const FromZone *message = protobuf_message;
    assert_false(to->exited);
    if (message->kind_case == HEDGE__IDM__FROM_ZONE__KIND_EXIT) {
        to->exited = true;
        to->exit = *message->exit;
        return 0;
    }
    bool is_stdout = message->kind_case == HEDGE__IDM__FROM_ZONE__KIND_OUTPUT;
    struct capture *capture = is_stdout ? &to->out : &to->err;
    ProtobufCBinaryData data = is_stdout ? message->output : message->error_output;
    assert_true(to->credit > 0);
    assert_in_range(data.len, 1, MIN(IDM_OUTPUT_MAX, sizeof capture->data - 1 - capture->size));
    memcpy(capture->data + capture->size, data.data, data.len);
    capture->size += data.len;
    to->credit -= (int64_t)data.len;
    return 0;
}

static void step(void)
{
    loop_wait();
    children_advance();
    process_advance(&process, &cgroup);
    if (process_has_run(&process) && !listening)
        process_abandon(&process);
    else if (process_has_run(&process) && !stream.exited)
        process_relay(&process, &stream, false);
    abandoned_outputs_advance();
}

#define run_until(condition) \
    for (loop_again(); !(condition);) \
    step()

struct script {
    const char *text;
    bool terminal;
};

static int run_script(const void *context, struct failure *failure)
{
    const struct script *script = context;
    int master, slave;
    if (script->terminal &&
        (openpty(&master, &slave, NULL, NULL, NULL) < 0 || fcntl(master, F_SETFL, O_NONBLOCK) < 0 ||
         child_send_terminal(master, &failure->err) < 0 || close(master) < 0 || login_tty(slave) < 0))
        return err_sys(&failure->err, "make a terminal");
    setsid();
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (script->text)
        execl("/bin/sh", "sh", "-c", script->text, NULL);
    failure->kind = PROGRAM_NOT_FOUND;
    return err_set(&failure->err, ENOENT, "no script");
}

static void start(const char *text, ProcessSpec spec)
{
    memset(&stream, 0, sizeof stream);
    stream.credit = INT64_MAX;
    listening = true;
    process = (struct process){0};
    struct child_plan plan = {.run = run_script, .context = &(struct script){text, spec.terminal}};
    assert_int_equal(process_spawn(&process, &spec, plan, &cgroup, &e), 0);
}

static void start_running(const char *text, ProcessSpec spec)
{
    start(text, spec);
    run_until(process_has_run(&process));
}

static int run(const char *text)
{
    start(text, (ProcessSpec){0});
    run_until(stream.exited);
    return (int)stream.exit.wait_status;
}

static void the_wait_status_is_raw(void **state)
{
    (void)state;
    assert_int_equal(run("exit 42"), W_EXITCODE(42, 0));
    assert_int_equal(run("kill -9 $$"), W_EXITCODE(0, SIGKILL));
    assert_int_equal(run("cat; printf abc"), 0);
    assert_string_equal(stream.out.data, "abc");
}

static void a_failure_to_start_is_reported(void **state)
{
    (void)state;
    start(NULL, (ProcessSpec){0});
    run_until(process.state == PROCESS_FAILED && !process.child.alive);
    assert_int_equal(process.child.failure.kind, PROGRAM_NOT_FOUND);
    assert_string_equal(process.child.failure.err.text, "no script");
    assert_false(stream.exited);
}

static void run_with_random_credit(const char *text, ProcessSpec spec)
{
    start(text, spec);
    for (stream.credit = 0; !stream.exited; step())
        if (stream.credit <= 0) {
            stream.credit = rand_r(&seed) % 3 ? 0 : rand_r(&seed) % 100000;
            loop_again();
        }
}

static void all_output_precedes_the_exit_whatever_the_credit(void **state)
{
    (void)state;
    for (int round = 0; round < 10; round++) {
        run_with_random_credit("seq 200000 >&2 & seq 200000; wait", (ProcessSpec){0});
        assert_int_equal(stream.out.size, SEQ_BYTES);
        assert_int_equal(stream.err.size, SEQ_BYTES);
        assert_memory_equal(stream.out.data, stream.err.data, SEQ_BYTES);
    }
    run_with_random_credit("seq 200000", (ProcessSpec){.terminal = true});
    assert_int_equal(stream.out.size, SEQ_BYTES + 200000);
}

static void output_and_exit_wait_for_credit(void **state)
{
    (void)state;
    start("printf kept", (ProcessSpec){0});
    stream.credit = 0;
    run_until(process.state == PROCESS_EXITED);
    assert_false(stream.exited);
    stream.credit = 1000;
    run_until(stream.exited);
    assert_string_equal(stream.out.data, "kept");
}

static void a_background_writer_is_not_awaited_blocked_or_killed(void **state)
{
    (void)state;
    /* The writer starts when its input closes, which is at the exit, and then tells how it fared. */
    start("exec 3<&0; (cat <&3; seq 200000; echo $? >\"$DONE\") & echo ok",
          (ProcessSpec){.open_input = true});
    scoped(loop_close) int done = open(done_fifo, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    assert_int_equal(loop_watch(done, EPOLLIN, &e), 0);
    run_until(stream.exited && loop_ready(done));
    assert_string_equal(stream.out.data, "ok\n");
    char status = 0;
    assert_int_equal(read_full(done, &status, 1), 1);
    assert_int_equal(status, '0');
}

static void input_is_held_back_and_arrives_whole(void **state)
{
    (void)state;
    static uint8_t data[MIB];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (uint8_t)rand_r(&seed);
    start_running("cat", (ProcessSpec){.open_input = true});
    input_write(&process.input, data, sizeof data);
    assert_true(input_is_busy(&process.input));
    run_until(!input_is_busy(&process.input));
    input_end(&process.input);
    run_until(stream.exited);
    assert_int_equal(stream.out.size, sizeof data);
    assert_memory_equal(stream.out.data, data, sizeof data);
}

static void input_that_nobody_reads_is_dropped(void **state)
{
    (void)state;
    start_running("exec <&-; echo closed; exec sleep 600", (ProcessSpec){.open_input = true});
    run_until(stream.out.size);
    input_write(&process.input, (const uint8_t *)"abc", 3);
    assert_false(input_is_busy(&process.input));
    assert_int_equal(process_signal(&process, 1000, &e), -1);
    assert_int_equal(process_signal(&process, SIGTERM, &e), 0);
    run_until(stream.exited);
    assert_int_equal(stream.exit.wait_status, SIGTERM);
}

static void a_terminal_takes_sizes_and_an_end_inside_a_line(void **state)
{
    (void)state;
    start_running("wc -c; stty size", (ProcessSpec){.terminal = true});
    input_resize(&process.input, 11, 22);
    input_write(&process.input, (const uint8_t *)"abc", 3);
    input_end(&process.input);
    run_until(stream.exited);
    assert_string_equal(stream.out.data, "abc3\r\n11 22\r\n");
}

static void a_lost_listener_ends_input_and_discards_output(void **state)
{
    (void)state;
    start("cat && seq 200000", (ProcessSpec){.open_input = true});
    listening = false;
    run_until(process.state == PROCESS_FINISHED);
    assert_int_equal(process.child.wait_status, 0);

    start("exec sleep 600", (ProcessSpec){.terminal = true});
    listening = false;
    run_until(process.state == PROCESS_FINISHED);
    assert_int_equal(process.child.wait_status, SIGHUP);
}

static void set_oom_kills(unsigned count)
{
    scoped_free char *text = xasprintf("oom 9\noom_kill %u\n", count);
    assert_int_equal(pwrite(cgroup.events, text, strlen(text), 0), strlen(text));
}

static void an_oom_kill_explains_one_death_by_sigkill(void **state)
{
    (void)state;
    run("exit 137");
    assert_false(stream.exit.oom_killed);
    set_oom_kills(1);
    run("exit 1");
    assert_false(stream.exit.oom_killed);
    run("kill -9 $$");
    assert_true(stream.exit.oom_killed);
    run("kill -9 $$");
    assert_false(stream.exit.oom_killed);
}

static int count_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    int count = 0;
    while (directory && readdir(directory))
        count++;
    assert_int_equal(directory ? closedir(directory) : -1, 0);
    return count;
}

static void many_processes_leave_nothing_behind(void **state)
{
    (void)state;
    int before = count_descriptors();
    for (int round = 0; round < 100; round++) {
        bool hangs = round % 4 == 0;
        start(hangs ? "exec sleep 600" : "echo a",
              (ProcessSpec){.open_input = true, .terminal = round % 3 == 0});
        process.deadline = hangs ? monotonic_ns() + NS_PER_MS : 0;
        run_until(stream.exited);
        assert_int_equal(stream.exit.timed_out, hangs);
    }
    run_until(count_descriptors() <= before);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

int main(void)
{
    /* As PID 1, which a signal without a handler does not reach. */
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    sigprocmask(SIG_BLOCK, &broken_pipe, NULL);
    signal(SIGHUP, SIG_DFL);
    alarm(120);

    cgroup.events = mkostemp(events_file, O_CLOEXEC);
    done_fifo = xasprintf("%s.done", events_file);
    if (cgroup.events < 0 || mkfifo(done_fifo, 0600) < 0 || setenv("DONE", done_fifo, 1) < 0 ||
        loop_open(&e) < 0 || children_open(&e) < 0 || processes_open(&e) < 0)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_wait_status_is_raw),
        cmocka_unit_test(a_failure_to_start_is_reported),
        cmocka_unit_test(all_output_precedes_the_exit_whatever_the_credit),
        cmocka_unit_test(output_and_exit_wait_for_credit),
        cmocka_unit_test(a_background_writer_is_not_awaited_blocked_or_killed),
        cmocka_unit_test(input_is_held_back_and_arrives_whole),
        cmocka_unit_test(input_that_nobody_reads_is_dropped),
        cmocka_unit_test(a_terminal_takes_sizes_and_an_end_inside_a_line),
        cmocka_unit_test(a_lost_listener_ends_input_and_discards_output),
        cmocka_unit_test(an_oom_kill_explains_one_death_by_sigkill),
        cmocka_unit_test(many_processes_leave_nothing_behind),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return unlink(events_file) < 0 || unlink(done_fifo) < 0 || failures;
}
