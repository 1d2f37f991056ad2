#include "tests/unit/share-rig.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "daemon/share/confine.h"
#include "daemon/share/server.h"

enum { HANG_MS = 60000, PAGES_SIZE = SHARE_PAGE_SIZE + sizeof(struct share_body), BROKE_PROTOCOL = 3 };

struct rig rig;
static int to_server, to_zone, server_pidfd;
static pid_t server;
static uint32_t asked, late_taken;

static void ring_zone(void)
{
    eventfd_write(to_zone, 1);
}

static void wait_in_server(int timeout_ms)
{
    if (poll(&(struct pollfd){to_server, POLLIN, 0}, 1, timeout_ms) > 0)
        eventfd_read(to_server, &(eventfd_t){0});
}

static _Noreturn void run_server(void)
{
#ifdef __SANITIZE_ADDRESS__
    const bool is_confined = false;
#else
    const bool is_confined = true;
#endif
    struct err e = {0};
    rig.ring.ring_bell = ring_zone;
    rig.ring.wait_for_bell = wait_in_server;
    /* cmocka's handlers would carry on with the tests in this process. */
    signal(SIGSYS, SIG_DFL);
    signal(SIGSEGV, SIG_DFL);
    if ((is_confined && getuid() == 0 && share_confine_privileges(&e) < 0) ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || server_open("volume", &rig.ring, &e) < 0 ||
        (is_confined && share_confine_system_calls(&e) < 0)) {
        fprintf(stderr, "%s\n", e.text);
        _exit(1);
    }
    server_run(&e);
    _exit(e.code == EPROTO ? BROKE_PROTOCOL : 1);
}

int rig_set_up(void **state)
{
    (void)state;
    assert_true(mkdir("volume", 0755) == 0 && mkdir("outside", 0755) == 0);
    scratch_write("outside/secret", "secret");
    uint8_t *pages = mmap(NULL, PAGES_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    rig.ring = (struct share_ring){.header = (void *)pages, .body = (void *)(pages + SHARE_PAGE_SIZE)};
    asked = late_taken = 0;
    to_server = eventfd(0, EFD_NONBLOCK);
    to_zone = eventfd(0, EFD_NONBLOCK);
    if ((server = fork()) == 0)
        run_server();
    server_pidfd = (int)syscall(SYS_pidfd_open, server, 0);
    return server_pidfd < 0 ? -1 : 0;
}

int rig_tear_down(void **state)
{
    (void)state;
    if (server) {
        kill(server, SIGKILL);
        waitpid(server, NULL, 0);
    }
    fd_close(&server_pidfd);
    fd_close(&to_server);
    fd_close(&to_zone);
    munmap(rig.ring.header, PAGES_SIZE);
    struct err e;
    return tree_remove("volume", &e) < 0 ? -1 : tree_remove("outside", &e);
}

/* False if the server has ended instead, which it may only do on purpose. */
static bool await_change(const _Atomic uint32_t *counter, uint32_t value)
{
    for (atomic_store(&rig.ring.header->zone_waits, 1); atomic_load(counter) == value;
         atomic_store(&rig.ring.header->zone_waits, 1)) {
        struct pollfd fds[] = {{to_zone, POLLIN, 0}, {server_pidfd, POLLIN, 0}};
        assert_true(poll(fds, COUNT_OF(fds), HANG_MS) > 0);
        eventfd_read(to_zone, &(eventfd_t){0});
        if (fds[1].revents) {
            int status = 0;
            waitpid(server, &status, 0);
            server = 0;
            assert_int_equal(status, W_EXITCODE(BROKE_PROTOCOL, 0));
            return false;
        }
    }
    return true;
}

uint8_t *rig_next_slot(void)
{
    return rig.ring.body->slots[asked % SHARE_SLOTS];
}

int rig_publish(uint32_t count)
{
    const uint8_t *slot = rig_next_slot();
    uint32_t before = asked;
    atomic_store(&rig.ring.header->asked, asked += count);
    if (atomic_exchange(&rig.ring.header->server_waits, 0))
        eventfd_write(to_server, 1);
    if (!await_change(&rig.ring.header->answered, before))
        return SERVER_ENDED;
    struct share_answer answer = rig.ring.header->answers[before % SHARE_SLOTS];
    rig.stale_node = answer.stale_node;
    if (!answer.size)
        return UNANSWERED;
    const struct fuse_out_header *header = (const void *)slot;
    assert_int_equal(header->unique, rig.unique);
    assert_int_equal(header->len, answer.size);
    assert_in_range(answer.size, sizeof *header, sizeof *header + (header->error ? 0 : SHARE_DATA_MAX));
    assert_in_range(-header->error, 0, 511);
    memcpy(&rig.out, header + 1, answer.size - sizeof *header);
    return header->error ? header->error : (int)(answer.size - sizeof *header);
}

int rig_ask(uint32_t opcode, uint64_t node, const struct part *parts)
{
    struct fuse_in_header *header = (void *)rig_next_slot();
    *header = (struct fuse_in_header){.len = sizeof *header,
                                      .opcode = opcode,
                                      .unique = rig.unique += 2,
                                      .nodeid = node,
                                      .uid = getuid(),
                                      .gid = getgid()};
    for (; parts->data; header->len += parts->size, parts++)
        memcpy((uint8_t *)header + header->len, parts->data, parts->size);
    return rig_publish(1);
}

struct share_late_answer rig_await_late_answer(void)
{
    assert_true(await_change(&rig.ring.header->late_given, late_taken));
    struct share_late_answer answer = rig.ring.body->late[late_taken % SHARE_LATE_ANSWERS];
    atomic_store(&rig.ring.header->late_taken, ++late_taken);
    return answer;
}

void rig_discard_late_answers(void)
{
    atomic_store(&rig.ring.header->late_taken, late_taken = atomic_load(&rig.ring.header->late_given));
}

uint64_t rig_look_up(uint64_t directory, const char *name)
{
    assert_int_equal(ASK(LOOKUP, directory, TEXT(name)), sizeof rig.out.entry);
    return rig.out.entry.nodeid;
}

uint64_t rig_open(uint64_t node, uint32_t flags)
{
    uint32_t opcode = flags & O_DIRECTORY ? FUSE_OPENDIR : FUSE_OPEN;
    assert_int_equal(rig_ask(opcode, node, (const struct part[]){IN(open, .flags = flags), {NULL, 0}}),
                     sizeof rig.out.open);
    return rig.out.open.fh;
}
