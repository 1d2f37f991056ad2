#include <endian.h>
#include <linux/nbd.h>
#include <pthread.h>
#include <sys/socket.h>

#include "tests/unit/lib-testing.h"
#include "zone-driver/nbd-server.h"

static struct {
    int ends[2], disk;
    pthread_t thread;
    struct err failure;
} server;

static void *serve(void *unused)
{
    nbd_serve(server.ends[1], server.disk, &server.failure);
    return unused;
}

static void start(void)
{
    scratch_write("disk", "0123456789");
    server.disk = open("disk", O_RDWR | O_CLOEXEC);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, server.ends), 0);
    assert_int_equal(pthread_create(&server.thread, NULL, serve, NULL), 0);
}

static void assert_ends_with(const char *words)
{
    assert_int_equal(pthread_join(server.thread, NULL), 0);
    assert_contains(server.failure.text, words);
    fd_close(&server.disk), fd_close(&server.ends[0]), fd_close(&server.ends[1]);
}

static void ask(uint32_t type, uint64_t offset, uint32_t size, const char *data)
{
    struct nbd_request request = {.magic = htobe32(NBD_REQUEST_MAGIC),
                                  .type = htobe32(type),
                                  .from = htobe64(offset),
                                  .len = htobe32(size)};
    memcpy(request.handle, "a handle", sizeof request.handle);
    assert_int_equal(write_all(server.ends[0], &request, sizeof request), 0);
    assert_int_equal(write_all(server.ends[0], data, strlen(data)), 0);
}

static void assert_answer(uint32_t error, const char *data)
{
    struct nbd_reply reply;
    char received[16] = "";
    assert_int_equal(read_full(server.ends[0], &reply, sizeof reply), sizeof reply);
    assert_int_equal(be32toh(reply.magic), NBD_REPLY_MAGIC);
    assert_int_equal(be32toh(reply.error), error);
    assert_memory_equal(reply.handle, "a handle", sizeof reply.handle);
    assert_int_equal(read_full(server.ends[0], received, strlen(data)), strlen(data));
    assert_string_equal(received, data);
}

static void a_failed_request_has_no_data_and_the_next_is_served(void **state)
{
    (void)state;
    start();
    ask(NBD_CMD_WRITE | NBD_CMD_FLAG_FUA, 2, 3, "abc");
    assert_answer(0, "");
    ask(NBD_CMD_READ, 8, 4, "");
    assert_answer(EIO, "");
    ask(NBD_CMD_TRIM, 0, 4, "");
    assert_answer(EIO, "");
    ask(NBD_CMD_FLUSH, 0, 0, "");
    assert_answer(0, "");
    ask(NBD_CMD_READ, 1, 5, "");
    assert_answer(0, "1abc5");
    ask(NBD_CMD_DISC, 0, 0, "");
    assert_ends_with("hung up");
}

static void a_write_that_is_cut_off_or_too_large_changes_nothing(void **state)
{
    (void)state;
    for (int is_large = 0; is_large <= 1; is_large++) {
        start();
        ask(NBD_CMD_WRITE, 0, is_large ? 33 * MIB : 4, is_large ? "" : "ab");
        shutdown(server.ends[0], SHUT_WR);
        assert_ends_with(is_large ? "malformed" : "hung up");
        scoped_free char *content = file_read(AT_FDCWD, "disk", KIB, NULL, &(struct err){0});
        assert_string_equal(content, "0123456789");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_request_has_no_data_and_the_next_is_served),
        cmocka_unit_test(a_write_that_is_cut_off_or_too_large_changes_nothing),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
