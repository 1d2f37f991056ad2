/* rtnetlink messages as the kernel has them, for code that passes them on whole or cannot link libnl.
 * These calls block. */
#pragma once

#include <linux/rtnetlink.h>
#include <protobuf-c/protobuf-c.h>
#include <sys/socket.h>

#include "lib/base.h"

#define NETLINK_LIST_MAX (256 * KIB)
#define LOOPBACK_INDEX 1

/* A socket in the calling thread's network namespace, where it stays. */
int netlink_open(struct err *e);

struct netlink_request {
    struct nlmsghdr header;
    uint8_t body[512];
};

/* `fixed` is the structure that messages of this type start with. */
void netlink_begin(struct netlink_request *request, uint16_t type, const void *fixed, size_t size);
void netlink_put(struct netlink_request *request, uint16_t attribute, const void *data, size_t size);
void netlink_put_u32(struct netlink_request *request, uint16_t attribute, uint32_t value);

/* The attribute holds all that is put until its end. */
struct rtattr *netlink_begin_nest(struct netlink_request *request, uint16_t attribute);
void netlink_end_nest(const struct netlink_request *request, struct rtattr *nest);

/* Sends the message with these flags instead of its own. A failure has the kernel's own words, if any. */
int netlink_change(int fd, struct nlmsghdr *message, uint16_t flags, struct err *e);

struct netlink_list {
    ProtobufCBinaryData *items; /* each is one message */
    size_t count, bytes;
};

/* Appends all that the kernel has for RTM_GETLINK, RTM_GETADDR, RTM_GETROUTE, RTM_GETRULE or RTM_GETNEIGH. */
int netlink_dump(int fd, uint16_t type, struct netlink_list *list, struct err *e);
void netlink_list_free(struct netlink_list *list);

static inline struct nlmsghdr *netlink_message(ProtobufCBinaryData item)
{
    return (struct nlmsghdr *)item.data;
}

/* The attribute after `previous`, or for NULL the first, of a message of one of those five families. */
struct rtattr *netlink_next(const struct nlmsghdr *message, const struct rtattr *previous);
struct rtattr *netlink_find(const struct nlmsghdr *message, uint16_t attribute);
uint32_t netlink_u32(const struct nlmsghdr *message, uint16_t attribute, uint32_t otherwise);

/* Returns the interface's RTM_NEWLINK to free, or NULL. A missing one is ENODEV. */
struct nlmsghdr *netlink_get_link(int fd, const char *name, struct err *e);

/* Likewise in the calling thread's namespace, once it exists and has all of `flags`. Fails with ETIMEDOUT,
 * or with ECANCELED when the socket `client` is closed at its other end; that may be -1. */
struct nlmsghdr *netlink_await_link(const char *name, unsigned flags, int timeout_ms, int client,
                                    struct err *e);

/* Returns the id by which the socket's network namespace knows another, giving it one if need be. */
int netlink_name_namespace(int fd, int other_namespace, struct err *e);

/* Starts a request that changes the interface, and sets these of its flags. */
void netlink_begin_link(struct netlink_request *request, int index, unsigned flags);

static inline int netlink_link_index(const struct nlmsghdr *link)
{
    return ((const struct ifinfomsg *)NLMSG_DATA(link))->ifi_index;
}

/* Six bytes, as `ip link` shows them. The caller frees it. */
never_null char *netlink_format_mac(const uint8_t *mac);
