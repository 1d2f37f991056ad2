/* xenstored's replies, and the one value of a zone's that a warden reads there. */
#include <sys/socket.h>

#include "daemon/warden/announcement.h"
#include "idm/xenstore.h"
#include "tests/fuzz/fuzz.h"

bool fuzz(struct input input)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    scoped_fd int ours = ends[0], theirs = ends[1];
    require(send(theirs, input.data, input.size, MSG_DONTWAIT) >= 0 && shutdown(theirs, SHUT_WR) == 0);
    struct xenstore_message node;
    struct announcement announced;
    struct err e;
    return xenstore_read_watched(ours, IDM_XENSTORE_NODE, &node, &e) == 0 &&
           announcement_parse(node.text, node.header.len, &announced, &e) == 0;
}
