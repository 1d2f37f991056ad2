#include "lib/netlink.h"

#include <linux/net_namespace.h>
#include <poll.h>
#include <string.h>

#include "lib/units.h"

enum { BATCH_SIZE = 32 * 1024, DUMP_TRIES = 8 };

int netlink_open(struct err *e)
{
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE), on = 1;
    if (fd < 0)
        return err_sys(e, "open a netlink socket");
    setsockopt(fd, SOL_NETLINK, NETLINK_EXT_ACK, &on, sizeof on);
    setsockopt(fd, SOL_NETLINK, NETLINK_CAP_ACK, &on, sizeof on);
    return fd;
}

void netlink_begin(struct netlink_request *request, uint16_t type, const void *fixed, size_t size)
{
    *request = (struct netlink_request){.header = {.nlmsg_len = NLMSG_SPACE(size), .nlmsg_type = type}};
    memcpy(request->body, fixed, size);
}

void netlink_put(struct netlink_request *request, uint16_t attribute, const void *data, size_t size)
{
    size_t used = request->header.nlmsg_len - NLMSG_HDRLEN;
    if (RTA_SPACE(size) > sizeof request->body - used)
        abort();
    struct rtattr head = {RTA_LENGTH(size), attribute};
    memcpy(mempcpy(request->body + used, &head, sizeof head), data, size);
    request->header.nlmsg_len += RTA_SPACE(size);
}

void netlink_put_u32(struct netlink_request *request, uint16_t attribute, uint32_t value)
{
    netlink_put(request, attribute, &value, sizeof value);
}

static void *request_end(const struct netlink_request *request)
{
    return (char *)request + request->header.nlmsg_len;
}

struct rtattr *netlink_begin_nest(struct netlink_request *request, uint16_t attribute)
{
    struct rtattr *nest = request_end(request);
    netlink_put(request, NLA_F_NESTED | attribute, "", 0);
    return nest;
}

void netlink_end_nest(const struct netlink_request *request, struct rtattr *nest)
{
    nest->rta_len = (char *)request_end(request) - (char *)nest;
}

void netlink_begin_link(struct netlink_request *request, int index, unsigned flags)
{
    struct ifinfomsg link = {.ifi_index = index, .ifi_flags = flags, .ifi_change = flags};
    netlink_begin(request, RTM_SETLINK, &link, sizeof link);
}

static size_t fixed_size(uint16_t type)
{
    switch (RTM_FAM(type)) {
    case RTM_FAM(RTM_NEWLINK):
        return sizeof(struct ifinfomsg);
    case RTM_FAM(RTM_NEWADDR):
        return sizeof(struct ifaddrmsg);
    case RTM_FAM(RTM_NEWNEIGH):
        return sizeof(struct ndmsg);
    case RTM_FAM(RTM_NEWNSID):
        return sizeof(struct rtgenmsg);
    default:
        return type == NLMSG_ERROR ? sizeof(struct nlmsgerr) : sizeof(struct rtmsg); /* a rule's is as long */
    }
}

struct rtattr *netlink_next(const struct nlmsghdr *message, const struct rtattr *previous)
{
    char *start = (char *)message;
    long offset = previous ? (const char *)previous - start + (long)RTA_ALIGN(previous->rta_len)
                           : (long)NLMSG_SPACE(fixed_size(message->nlmsg_type));
    long left = (long)message->nlmsg_len - offset;
    struct rtattr *next = (struct rtattr *)(start + offset);
    return RTA_OK(next, left) ? next : NULL;
}

struct rtattr *netlink_find(const struct nlmsghdr *message, uint16_t attribute)
{
    struct rtattr *found = NULL;
    while ((found = netlink_next(message, found)) && (found->rta_type ^ attribute) & NLA_TYPE_MASK)
        continue;
    return found;
}

uint32_t netlink_u32(const struct nlmsghdr *message, uint16_t attribute, uint32_t otherwise)
{
    const struct rtattr *found = netlink_find(message, attribute);
    return found && RTA_PAYLOAD(found) == sizeof(uint32_t) ? *(const uint32_t *)RTA_DATA(found) : otherwise;
}

static int read_verdict(const struct nlmsghdr *message, struct err *e)
{
    int code = -*(const int *)NLMSG_DATA(message);
    if (code == 0)
        return 0;
    const struct rtattr *words =
        message->nlmsg_type == NLMSG_ERROR ? netlink_find(message, NLMSGERR_ATTR_MSG) : NULL;
    return err_set(e, code, "%s", words ? (const char *)RTA_DATA(words) : strerror(code));
}

static void list_append(struct netlink_list *list, const struct nlmsghdr *message)
{
    list->bytes += message->nlmsg_len;
    if (list->bytes > NETLINK_LIST_MAX)
        return;
    list->items = xreallocarray(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] =
        (ProtobufCBinaryData){message->nlmsg_len, xmemdup(message, message->nlmsg_len)};
}

static void list_cut(struct netlink_list *list, size_t count, size_t bytes)
{
    while (list->count > count)
        free(list->items[--list->count].data);
    list->bytes = bytes;
}

void netlink_list_free(struct netlink_list *list)
{
    list_cut(list, 0, 0);
    free(pointer_take(list->items));
}

/* Returns 1 if what was being listed changed meanwhile. */
static int exchange(int fd, struct nlmsghdr *request, uint16_t flags, struct netlink_list *answers,
                    struct err *e)
{
    request->nlmsg_flags = NLM_F_REQUEST | flags;
    if (send(fd, request, request->nlmsg_len, 0) < 0)
        return err_sys(e, "send to netlink");
    scoped_free struct nlmsghdr *batch = xreallocarray(NULL, 1, BATCH_SIZE);
    for (bool changed = false;;) {
        ssize_t left = TEMP_FAILURE_RETRY(recv(fd, batch, BATCH_SIZE, MSG_TRUNC));
        if (left < 0 || left > BATCH_SIZE)
            return err_code(e, left < 0 ? errno : EMSGSIZE, "receive from netlink");
        for (struct nlmsghdr *message = batch; NLMSG_OK(message, left); message = NLMSG_NEXT(message, left)) {
            changed |= (message->nlmsg_flags & NLM_F_DUMP_INTR) != 0;
            if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE)
                return read_verdict(message, e) < 0 ? -1 : changed;
            list_append(answers, message);
        }
    }
}

int netlink_change(int fd, struct nlmsghdr *message, uint16_t flags, struct err *e)
{
    scoped(netlink_list_free) struct netlink_list none = {0};
    return exchange(fd, message, NLM_F_ACK | flags, &none, e);
}

int netlink_dump(int fd, uint16_t type, struct netlink_list *list, struct err *e)
{
    struct netlink_request request;
    netlink_begin(&request, type, &(struct ifinfomsg){0}, fixed_size(type));
    size_t count = list->count, bytes = list->bytes;
    for (int tries = 0; tries < DUMP_TRIES; tries++) {
        int changed = exchange(fd, &request.header, NLM_F_DUMP, list, e);
        if (list->bytes > NETLINK_LIST_MAX)
            return err_set(e, E2BIG, "the addresses, routes, rules and neighbours are over the limit of %s",
                           size_format(NETLINK_LIST_MAX).text);
        if (changed <= 0)
            return changed;
        list_cut(list, count, bytes);
    }
    return err_set(e, EAGAIN, "the network's settings keep changing");
}

struct nlmsghdr *netlink_get_link(int fd, const char *name, struct err *e)
{
    struct netlink_request request;
    netlink_begin(&request, RTM_GETLINK, &(struct ifinfomsg){0}, sizeof(struct ifinfomsg));
    netlink_put(&request, IFLA_IFNAME, name, strlen(name) + 1);
    scoped(netlink_list_free) struct netlink_list found = {0};
    if (exchange(fd, &request.header, NLM_F_ACK, &found, e) >= 0 && found.count == 1)
        return netlink_message(found.items[--found.count]);
    err_prepend(e, "look up %s", name);
    return NULL;
}

int netlink_name_namespace(int fd, int other_namespace, struct err *e)
{
    struct netlink_request request;
    netlink_begin(&request, RTM_NEWNSID, &(struct rtgenmsg){0}, sizeof(struct rtgenmsg));
    netlink_put_u32(&request, NETNSA_FD, (uint32_t)other_namespace);
    netlink_put_u32(&request, NETNSA_NSID, (uint32_t)NETNSA_NSID_NOT_ASSIGNED);
    if (netlink_change(fd, &request.header, 0, e) < 0 && e->code != EEXIST)
        return err_wrap(e, "name a network namespace");
    request.header.nlmsg_type = RTM_GETNSID;
    scoped(netlink_list_free) struct netlink_list found = {0};
    if (exchange(fd, &request.header, NLM_F_ACK, &found, e) < 0)
        return err_wrap(e, "look up a network namespace");
    int id = found.count ? (int)netlink_u32(netlink_message(found.items[0]), NETNSA_NSID, UINT32_MAX) : -1;
    return id < 0 ? err_set(e, ENOENT, "a network namespace has no id") : id;
}

static int await_news(int news, int client, uint64_t deadline, struct err *e)
{
    uint64_t now = monotonic_ns();
    struct pollfd watched[] = {{news, POLLIN, 0}, {client, POLLRDHUP, 0}};
    if (now >= deadline || poll(watched, COUNT_OF(watched), (int)howmany(deadline - now, NS_PER_MS)) == 0)
        return err_set(e, ETIMEDOUT, "the time ran out");
    if (watched[1].revents)
        return err_set(e, ECANCELED, "it was cancelled");
    while (recv(news, NULL, 0, MSG_DONTWAIT) >= 0 || errno == ENOBUFS)
        continue;
    return 0;
}

struct nlmsghdr *netlink_await_link(const char *name, unsigned flags, int timeout_ms, int client,
                                    struct err *e)
{
    uint64_t deadline = monotonic_ns() + (uint64_t)timeout_ms * NS_PER_MS;
    scoped_fd int fd = netlink_open(e), news = netlink_open(e);
    if (fd < 0 || news < 0)
        return NULL;
    struct sockaddr_nl links = {.nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK};
    if (bind(news, (struct sockaddr *)&links, sizeof links) < 0) {
        err_record_errno(e, errno, "watch for interfaces");
        return NULL;
    }
    do {
        scoped_free struct nlmsghdr *link = netlink_get_link(fd, name, e);
        if (link && (((struct ifinfomsg *)NLMSG_DATA(link))->ifi_flags & flags) == flags)
            return pointer_take(link);
        if (!link && e->code != ENODEV)
            return NULL;
    } while (await_news(news, client, deadline, e) == 0);
    return NULL;
}

char *netlink_format_mac(const uint8_t *mac)
{
    return xasprintf("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4], mac[5]);
}
