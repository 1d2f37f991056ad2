/* The warden as a process of its own under its real system call filter. Built without sanitizers, which
 * would replace malloc and make system calls of their own. */

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/warden/confine.h"
#include "lib/message.h"
#include "lib/units.h"
#include "tests/unit/warden-rig.h"

enum { CHUNK = 50000, CHUNKS = 600, HANG_MS = 60000 };

static int to_warden, to_zone;
static struct err e;

static void wake_warden(void *context)
{
    (void)context;
    eventfd_write(to_warden, 1);
}

static void wake_zone(void *context)
{
    (void)context;
    eventfd_write(to_zone, 1);
}

static void woken(void *warden, uint32_t events)
{
    (void)events;
    eventfd_t count;
    eventfd_read(to_warden, &count);
    console_drain(warden);
}

/* Two seconds a turn, so that the timers run too. */
static uint64_t racing_clock(void)
{
    static uint64_t ahead;
    return monotonic_ns() + (ahead += 2 * NS_PER_S);
}

static void confine(void)
{
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || confine_system_calls_loosely(&e) < 0 ||
        confine_system_calls(&e) < 0)
        _exit(1);
}

static pid_t spawn_warden(void)
{
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid)
        return pid;
    struct warden *w = rig_new_warden((uint64_t)getpid(), racing_clock, wake_zone);
    struct watch doorbell = {to_warden, EPOLLIN, woken, w};
    if (warden_watch(w, &doorbell, &e) < 0)
        _exit(1);
    confine();
    while (!w->done)
        if (warden_turn(w, true, &e) < 0)
            _exit(1);
    warden_free(w);
    munmap(rig.pages, sizeof *rig.pages);
    exit(0);
}

static int wait_for(pid_t pid)
{
    int status = -1;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return status;
}

/* Runs the zone until it, or `connection` if given, has something new. */
static void run_zone(const struct framed *connection)
{
    int more = idm_pump(rig.zone, &e);
    assert_true(more >= 0);
    struct pollfd fds[] = {{to_zone, POLLIN, 0}, {-1, POLLIN, 0}};
    if (connection)
        fds[1] = (struct pollfd){connection->fd, POLLIN | (framed_backlog(connection) ? POLLOUT : 0), 0};
    assert_true(more || poll(fds, COUNT_OF(fds), HANG_MS) > 0);
    eventfd_t count;
    eventfd_read(to_zone, &count);
    while ((more = idm_pump(rig.zone, &e)) != 0)
        assert_int_equal(more, 1);
}

static int set_up(void **state)
{
    (void)state;
    to_warden = eventfd(0, EFD_NONBLOCK);
    to_zone = eventfd(0, EFD_NONBLOCK);
    rig_open(wake_warden);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    rig_close();
    fd_close(&to_warden);
    fd_close(&to_zone);
    return 0;
}

/* The reader never lags by as much as the log keeps, so it must see everything, across rotations. */
static void sigkill_loses_and_repeats_nothing(void **state)
{
    (void)state;
    struct idm_stream *stream = idm_open_durable(rig.zone, 1, NULL);
    struct log_reader *reader = log_reader_open(rig.dir, 1, 0, &e);
    pid_t pid = spawn_warden();
    uint64_t random = 1;
    size_t sent = 0, read = 0;
    while (!rig_read_outputs(reader, CHUNK, &read)) {
        for (; sent <= CHUNKS && idm_can_send(stream); sent++)
            rig_zone_send(stream, sent < CHUNKS ? OUTPUT(sent, CHUNK) : EXIT(0));
        run_zone(NULL);
        if (draw(&random, 4) == 0) {
            kill(pid, SIGKILL);
            assert_int_equal(wait_for(pid), SIGKILL);
            pid = spawn_warden();
        }
    }
    assert_int_equal(read, CHUNKS);
    kill(pid, SIGKILL);
    assert_int_equal(wait_for(pid), SIGKILL);
    log_reader_close(reader);
}

static void the_filter_permits_the_rest_of_a_wardens_life(void **state)
{
    (void)state;
    pid_t pid = spawn_warden();
    struct framed control = rig_connect(CONTROL(.silence_ms = 1)), call = rig_connect(EXEC);
    for (int i = 0; i < 8; i++)
        rig_tell(&call, TO_WARDEN(CALL, .call = TO_ZONE(INPUT, .input = {MIB - 16, (uint8_t *)pattern(0)})));
    for (; rig.requests < 9; run_zone(&call))
        assert_int_equal(framed_flush(&call, &e), 0);
    assert_int_equal(log_create(rig.dir, 2, getuid(), &e), 0);
    rig_zone_send(idm_open_durable(rig.zone, 2, NULL), EXIT(0));
    rig_console_write("hello");
    rig_zone_send(rig.call, FROM_ZONE(EXEC_STARTED, .exec_started = EMPTY));
    for (int i = 0; i < 50; i++)
        rig_zone_send(rig.call, OUTPUT(0, CHUNK));
    rig_zone_send(rig.call, FROM_ZONE(DONE, .done = EMPTY)); /* a violation, which is logged */
    size_t answers = 0;
    for (int found = 0; found >= 0; answers += found > 0) {
        scoped_message ProtobufCMessage *message = NULL;
        if ((found = framed_receive(&call, &hedge__warden__from_warden__descriptor, &message, &e)) == 0)
            run_zone(&call);
    }
    assert_int_equal(answers, 52);
    rig_tell(&control, TO_WARDEN(GET_USAGE, .get_usage = EMPTY));
    rig_tell(&control, TO_WARDEN(FINISH, .finish = EMPTY));
    assert_int_equal(wait_for(pid), 0);
    struct log_record record;
    assert_int_equal(log_find_exit(rig.dir, 2, &record, &e), 1);
    framed_close(&control);
    framed_close(&call);
}

static void the_filter_kills_for_anything_else(void **state)
{
    (void)state;
    for (int attempt = 0; attempt < 4; attempt++) {
        pid_t pid = fork();
        if (pid == 0) {
            int size = 0;
            confine();
            if (attempt == 0)
                size = socket(AF_UNIX, SOCK_STREAM, 0);
            else if (attempt == 1)
                size = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != NULL;
            else if (attempt == 2)
                ioctl(to_zone, FIONREAD, &size);
            else
                size = fork();
            _exit(size);
        }
        int status = wait_for(pid);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS);
    }
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(sigkill_loses_and_repeats_nothing),
        TEST(the_filter_permits_the_rest_of_a_wardens_life),
        TEST(the_filter_kills_for_anything_else),
    };
    /* Nothing stays buffered for a child to write again. */
    setvbuf(stdout, NULL, _IONBF, 0);
    return cmocka_run_group_tests_name("warden-process", tests, NULL, NULL);
}
