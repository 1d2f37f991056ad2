#include "network/probes/socket-owner.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/netlink.h"

int socket_owner_open(struct err *e)
{
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    return fd < 0 ? err_sys(e, "open a socket for sock_diag") : fd;
}

static struct inet_diag_req_v2 question_about(const struct tcp_ends *ends)
{
    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&ends->address);
    size_t size = is_ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr),
           skipped = sizeof ends->address - size;
    struct inet_diag_req_v2 question = {.sdiag_family = is_ipv4 ? AF_INET : AF_INET6,
                                        .sdiag_protocol = IPPROTO_TCP,
                                        .id = {.idiag_sport = htons(ends->port),
                                               .idiag_dport = htons(ends->zone_port),
                                               .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    memcpy(question.id.idiag_src, ends->address.s6_addr + skipped, size);
    memcpy(question.id.idiag_dst, ends->zone_address.s6_addr + skipped, size);
    return question;
}

static bool may_be_of(int fd, const struct tcp_ends *ends, uint64_t cgroup, uid_t user)
{
    struct inet_diag_req_v2 question = question_about(ends);
    struct netlink_request request;
    netlink_begin(&request, SOCK_DIAG_BY_FAMILY, &question, sizeof question);
    request.header.nlmsg_flags = NLM_F_REQUEST;
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg socket;
        struct rtattr attributes[256];
    } answer;
    ssize_t size =
        send(fd, &request, request.header.nlmsg_len, 0) < 0 ? -1 : recv(fd, &answer, sizeof answer, 0);
    int left = (int)size - (int)offsetof(__typeof__(answer), attributes);
    /* Without a match, Linux answers with whatever listens on that port. */
    if (left < 0 || answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || !answer.socket.id.idiag_dport)
        return false;
    uint64_t id = 0;
    for (const struct rtattr *each = answer.attributes; RTA_OK(each, left); each = RTA_NEXT(each, left))
        if (each->rta_type == INET_DIAG_CGROUP_ID)
            memcpy(&id, RTA_DATA(each), sizeof id);
    /* A TCP probe can be over before its first frame is read, and what is left of it has no owner. */
    return id ? id == cgroup || answer.socket.idiag_uid == user
              : answer.socket.idiag_state == TCP_TIME_WAIT || answer.socket.idiag_state == TCP_FIN_WAIT2;
}

bool socket_owner_is(int fd, const struct tcp_ends *ends, const char *cgroup, uid_t user)
{
    struct stat status;
    scoped_free char *path = xasprintf("/sys/fs/cgroup%s", cgroup);
    return stat(path, &status) == 0 && may_be_of(fd, ends, status.st_ino, user);
}
