/* idm/xenstore against what xenstored sends, queued beforehand on a socket. */
#include <sys/socket.h>

#include "idm/xenstore.h"
#include "tests/unit/lib-testing.h"

static int ours, theirs;
static struct xenstore_message reply;
static struct err e;

/* Our end does not block, so waiting for a message that was not queued fails. */
static int set_up(void **state)
{
    (void)state;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        return -1;
    ours = ends[0], theirs = ends[1];
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    return close(ours) | close(theirs);
}

static void queue(enum xsd_sockmsg_type type, const char *text)
{
    struct xsd_sockmsg header = {.type = type, .len = (uint32_t)strlen(text)};
    assert_int_equal(write_all(theirs, &header, sizeof header) | write_all(theirs, text, header.len), 0);
}

static void a_write_whose_event_was_merged_into_an_earlier_one_is_found(void **state)
{
    (void)state;
    queue(XS_WATCH_EVENT, "node");
    queue(XS_ERROR, "ENOENT");
    queue(XS_READ, "written");
    assert_int_equal(xenstore_read_watched(ours, "node", &reply, &e), 0);
    assert_string_equal(reply.text, "written");
}

static void a_node_is_missing_once_no_event_precedes_that_answer(void **state)
{
    (void)state;
    queue(XS_WATCH_EVENT, "node");
    queue(XS_ERROR, "ENOENT");
    queue(XS_ERROR, "ENOENT");
    queue(XS_WATCH_EVENT, "later");
    assert_int_equal(xenstore_read_watched(ours, "node", &reply, &e), -1);
    assert_int_equal(e.code, ENOENT);
    assert_int_equal(xenstore_receive(ours, &reply, &e), 0);
    assert_string_equal(reply.text, "later");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_write_whose_event_was_merged_into_an_earlier_one_is_found, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_node_is_missing_once_no_event_precedes_that_answer, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests_name("idm-xenstore", tests, NULL, NULL);
}
