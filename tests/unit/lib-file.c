/* Whole files, text files and framed messages. */
#include <glob.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "lib/framed.h"
#include "lib/message.h"
#include "lib/text-file.h"
#include "proto/images.pb-c.h"
#include "tests/unit/lib-testing.h"

#define PIECE (&hedge__v1__import_request__descriptor)

static struct err e;
static uint8_t filler[300000];

static void files_are_read_up_to_the_limit(void **state)
{
    (void)state;
    static const size_t sizes[] = {1, 4095, 4096, 4097, 8192};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        size_t size = 0;
        scratch_write_bytes("file", filler, sizes[i]);
        scoped_free char *data = file_read(AT_FDCWD, "file", sizes[i], &size, &e);
        assert_non_null(data);
        assert_int_equal(size, sizes[i]);
        assert_null(file_read(AT_FDCWD, "file", sizes[i] - 1, NULL, &e));
        assert_int_equal(e.code, EFBIG);
    }
    assert_null(file_read(AT_FDCWD, "absent", 1, NULL, &e));
    assert_string_equal(e.text, "open absent: No such file or directory");
}

static void replacing_leaves_no_second_file(void **state)
{
    (void)state;
    assert_int_equal(dir_make("r/directory", 0700, &e), 0);
    assert_int_equal(file_replace("r/file", "old text", 8, 0600, &e), 0);
    assert_int_equal(file_replace("r/file", "new", 3, 0640, &e), 0);
    assert_int_equal(file_replace("r/directory", "new", 3, 0640, &e), -1);
    struct stat status = {0};
    assert_int_equal(stat("r/file", &status), 0);
    assert_int_equal(status.st_size, 3);
    assert_int_equal(status.st_mode & 0777, 0640);
    scoped(globfree) glob_t found = {0};
    assert_int_equal(glob("r/*", 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 2);
}

static void removing_a_tree_follows_no_link(void **state)
{
    (void)state;
    assert_int_equal(dir_make("tree/a//b/", 0700, &e), 0);
    assert_int_equal(dir_make("kept/inner", 0700, &e), 0);
    assert_int_equal(symlink("../../kept", "tree/a/link"), 0);
    assert_int_equal(tree_remove("tree", &e), 0);
    assert_int_equal(tree_remove("tree", &e), 0);
    assert_int_equal(access("tree", F_OK), -1);
    assert_int_equal(access("kept/inner", F_OK), 0);
}

static void text_files_lose_their_encoding(void **state)
{
    (void)state;
#define BYTES(literal, good) \
    { \
        literal, sizeof(literal) - 1, good \
    }
    static const struct {
        const char *data;
        size_t size;
        bool good;
    } cases[] = {
        BYTES("\u00e9\n\U0001F600\n", true),
        BYTES("\ufeff\u00e9\r\n\U0001F600\r", true),
        BYTES("\xff\xfe\xe9\0\r\0\n\0\x3d\xd8\x00\xde\n\0", true),
        BYTES("\xfe\xff\0\xe9\0\n\xd8\x3d\xde\x00\0\n", true),
        BYTES("\xff\xfe\x3d\xd8", false),
        BYTES("\xff\xfex", false),
        BYTES("x\0y\0", false),
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scratch_write_bytes("text", cases[i].data, cases[i].size);
        scoped_free char *text = text_file_read("text", KIB, &e);
        assert_string_equal(text ?: "refused", cases[i].good ? cases[0].data : "refused");
    }
}

static void connect_pair(struct framed *a, struct framed *b, size_t limit)
{
    int fds[2] = {-1, -1};
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    *a = framed_make(fds[0], limit);
    *b = framed_make(fds[1], limit);
}

static void frames_arrive_whole_and_in_order(void **state)
{
    (void)state;
    scoped(framed_close) struct framed a = {.fd = -1}, b = {.fd = -1};
    connect_pair(&a, &b, MIB);
    size_t sizes[40] = {0}, sent = 0;
    for (size_t received = 0; received < COUNT_OF(sizes);) {
        if (sent < COUNT_OF(sizes) && seeded_below(2)) {
            Hedge__V1__ImportRequest piece = HEDGE__V1__IMPORT_REQUEST__INIT;
            sizes[sent] = sent % 4 ? seeded_below(sizeof filler) : 0;
            piece.data = (ProtobufCBinaryData){sizes[sent++], filler};
            assert_int_equal(framed_send(&a, &piece.base, &e), 0);
        }
        scoped_message ProtobufCMessage *message = NULL;
        assert_int_equal(framed_flush(&a, &e), 0);
        assert_true(framed_receive(&b, PIECE, &message, &e) >= 0);
        if (message)
            assert_int_equal(((Hedge__V1__ImportRequest *)message)->data.len, sizes[received++]);
    }
    assert_int_equal(framed_backlog(&a), 0);
}

static void bad_frames_are_named(void **state)
{
    (void)state;
    static const struct {
        char bytes[6];
        int code;
    } cases[] = {{"\x11\0\0\0x", EMSGSIZE}, {"\x01\0\0\0\xff", EPROTO}, {"\x02\0\0\0x", ECONNRESET}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scoped(framed_close) struct framed a = {.fd = -1}, b = {.fd = -1};
        connect_pair(&a, &b, 16);
        assert_int_equal(write_all(a.fd, cases[i].bytes, 5), 0);
        framed_close(&a);
        ProtobufCMessage *message = NULL;
        assert_int_equal(framed_receive(&b, PIECE, &message, &e), -1);
        assert_int_equal(e.code, cases[i].code);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_are_read_up_to_the_limit),   cmocka_unit_test(replacing_leaves_no_second_file),
        cmocka_unit_test(removing_a_tree_follows_no_link),  cmocka_unit_test(text_files_lose_their_encoding),
        cmocka_unit_test(frames_arrive_whole_and_in_order), cmocka_unit_test(bad_frames_are_named),
    };
    return cmocka_run_group_tests_name("lib-file", tests, scratch_enter, scratch_leave);
}
