#include "network/drivers/nbd.h"

#include "lib/file.h"
#include "lib/netlink.h"
#include "lib/text.h"

#include <linux/genetlink.h>
#include <linux/nbd-netlink.h>
#include <linux/nbd.h>

enum {
    FIRST_INDEX = 64, /* other programs count on the lowest */
    INDEX_MAX = 1024,
    HOLD_S = 600,
    /* Only when this timer of a request runs out does Linux see that its connection has been replaced. */
    LOOK_AGAIN_MS = 1000,
    REQUEST_KIB = 512,
};

static int find_family(int fd, struct err *e)
{
    struct netlink_request message;
    netlink_begin(&message, GENL_ID_CTRL, &(struct genlmsghdr){.cmd = CTRL_CMD_GETFAMILY}, GENL_HDRLEN);
    netlink_put(&message, CTRL_ATTR_FAMILY_NAME, NBD_GENL_FAMILY_NAME, sizeof NBD_GENL_FAMILY_NAME);
    message.header.nlmsg_flags = NLM_F_REQUEST;
    ssize_t size = send(fd, &message, message.header.nlmsg_len, 0);
    if (size < 0 || (size = recv(fd, &message, sizeof message, 0)) < 0)
        return err_sys(e, "ask netlink for NBD");
    long left = message.header.nlmsg_type == GENL_ID_CTRL ? size - (long)NLMSG_SPACE(GENL_HDRLEN) : 0;
    for (struct rtattr *at = (struct rtattr *)(message.body + GENL_HDRLEN); RTA_OK(at, left);
         at = RTA_NEXT(at, left))
        if (at->rta_type == CTRL_ATTR_FAMILY_ID)
            return *(const uint16_t *)RTA_DATA(at);
    return err_set(e, ENOTSUP, "the root zone's kernel has not loaded the module nbd");
}

static void begin(struct netlink_request *request, uint8_t command, int index)
{
    netlink_begin(request, 0, &(struct genlmsghdr){.cmd = command, .version = NBD_GENL_VERSION}, GENL_HDRLEN);
    netlink_put_u32(request, NBD_ATTR_INDEX, (uint32_t)index);
}

static void put_u64(struct netlink_request *request, uint16_t attribute, uint64_t value)
{
    netlink_put(request, attribute, &value, sizeof value);
}

static void put_connection(struct netlink_request *request, const char *label, int connection)
{
    netlink_put(request, NBD_ATTR_BACKEND_IDENTIFIER, label, strlen(label) + 1);
    struct rtattr *list = netlink_begin_nest(request, NBD_ATTR_SOCKETS);
    struct rtattr *item = netlink_begin_nest(request, NBD_SOCK_ITEM);
    netlink_put_u32(request, NBD_SOCK_FD, (uint32_t)connection);
    netlink_end_nest(request, item);
    netlink_end_nest(request, list);
}

static int submit(struct netlink_request *request, struct err *e)
{
    scoped_fd int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_GENERIC);
    int family = find_family(fd, e);
    if (family < 0)
        return -1;
    setsockopt(fd, SOL_NETLINK, NETLINK_CAP_ACK, &(int){1}, sizeof(int));
    request->header.nlmsg_type = (uint16_t)family;
    return netlink_change(fd, &request->header, 0, e);
}

static int tune_or_remove(int index, struct err *e)
{
    scoped_free char *path = xasprintf("/sys/block/nbd%d/queue", index);
    scoped_fd int queue = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (file_write_number(queue, "io_timeout", LOOK_AGAIN_MS, e) == 0 &&
        file_write_number(queue, "max_sectors_kb", REQUEST_KIB, e) == 0)
        return 0;
    struct err ignored;
    nbd_remove(index, &ignored);
    return err_wrap(e, "%s", path);
}

static bool is_taken(int index)
{
    scoped_free char *path = xasprintf("/sys/block/nbd%d", index);
    return access(path, F_OK) == 0;
}

int nbd_add(const char *label, int connection, uint64_t size, uint32_t block_size, struct err *e)
{
    for (int index = FIRST_INDEX; index < INDEX_MAX; index++) {
        if (is_taken(index))
            continue;
        struct netlink_request request;
        begin(&request, NBD_CMD_CONNECT, index);
        put_connection(&request, label, connection);
        put_u64(&request, NBD_ATTR_SIZE_BYTES, size);
        put_u64(&request, NBD_ATTR_BLOCK_SIZE_BYTES, block_size);
        put_u64(&request, NBD_ATTR_DEAD_CONN_TIMEOUT, HOLD_S);
        put_u64(&request, NBD_ATTR_SERVER_FLAGS,
                NBD_FLAG_HAS_FLAGS | NBD_FLAG_SEND_FLUSH | NBD_FLAG_SEND_FUA);
        put_u64(&request, NBD_ATTR_CLIENT_FLAGS, NBD_CFLAG_DESTROY_ON_DISCONNECT);
        if (submit(&request, e) == 0)
            return tune_or_remove(index, e) < 0 ? -1 : index;
        if (e->code != EBUSY && e->code != EEXIST)
            return err_wrap(e, "add a network block device");
    }
    return err_set(e, ENOSPC, "no network block device is free");
}

int nbd_find(const char *link)
{
    char device[32] = "";
    const char *number =
        readlink(link, device, sizeof device - 1) < 0 ? NULL : text_after(device, "/dev/nbd");
    if (!number)
        return -1;
    scoped_free char *path = xasprintf("/sys/block/nbd%s/backend", number), *wanted = xasprintf("%s\n", link),
                     *label = file_read(AT_FDCWD, path, 4 * KIB, NULL, &(struct err){0});
    return label && text_equal(label, wanted) ? (int)strtol(number, NULL, 10) : -1;
}

int nbd_reconnect(int index, const char *label, int connection, struct err *e)
{
    struct netlink_request request;
    begin(&request, NBD_CMD_RECONFIGURE, index);
    put_connection(&request, label, connection);
    return submit(&request, e) < 0 ? err_wrap(e, "reconnect /dev/nbd%d", index) : 0;
}

int nbd_remove(int index, struct err *e)
{
    struct netlink_request request;
    begin(&request, NBD_CMD_DISCONNECT, index);
    return submit(&request, e) < 0 ? err_wrap(e, "remove /dev/nbd%d", index) : 0;
}
