#include "zone-driver/nbd-server.h"

#include <endian.h>
#include <linux/nbd.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum { WORKERS = 4, COMMAND_MASK = 0xffff };
#define REQUEST_MAX (32 * MIB)

struct server {
    int connection, disk;
    pthread_mutex_t receiving, sending;
    _Atomic bool has_ended;
    struct err *first_failure;
};

static uint32_t command_of(const struct nbd_request *request)
{
    return be32toh(request->type) & COMMAND_MASK;
}

static int receive_all(int connection, void *data, size_t size, struct err *e)
{
    ssize_t received = recv(connection, data, size, MSG_WAITALL);
    return received < 0              ? err_sys(e, "receive")
           : (size_t)received < size ? err_set(e, ENOTCONN, "the root zone has hung up")
                                     : 0;
}

static int receive(int connection, struct nbd_request *request, void *buffer, struct err *e)
{
    if (receive_all(connection, request, sizeof *request, e) < 0)
        return -1;
    if (be32toh(request->magic) != NBD_REQUEST_MAGIC || be32toh(request->len) > REQUEST_MAX)
        return err_set(e, EPROTO, "a request is malformed");
    if (command_of(request) == NBD_CMD_DISC)
        return err_set(e, ENOTCONN, "the root zone has hung up");
    return command_of(request) == NBD_CMD_WRITE ? receive_all(connection, buffer, be32toh(request->len), e)
                                                : 0;
}

static bool perform(int disk, const struct nbd_request *request, void *buffer)
{
    struct iovec data = {buffer, be32toh(request->len)};
    off_t offset = (off_t)be64toh(request->from);
    int durability = be32toh(request->type) & NBD_CMD_FLAG_FUA ? RWF_DSYNC : 0;
    switch (command_of(request)) {
    case NBD_CMD_READ:
        return preadv(disk, &data, 1, offset) == (ssize_t)data.iov_len;
    case NBD_CMD_WRITE:
        return pwritev2(disk, &data, 1, offset, durability) == (ssize_t)data.iov_len;
    case NBD_CMD_FLUSH:
        return fdatasync(disk) == 0;
    default:
        return false;
    }
}

static int answer(int connection, const struct nbd_request *request, bool is_done, void *buffer,
                  struct err *e)
{
    struct nbd_reply reply = {.magic = htobe32(NBD_REPLY_MAGIC), .error = htobe32(is_done ? 0 : EIO)};
    memcpy(reply.handle, request->handle, sizeof reply.handle);
    size_t size = is_done && command_of(request) == NBD_CMD_READ ? be32toh(request->len) : 0;
    struct iovec parts[] = {{&reply, sizeof reply}, {buffer, size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    return sendmsg(connection, &message, MSG_NOSIGNAL) == (ssize_t)(sizeof reply + size) ? 0
                                                                                         : err_sys(e, "send");
}

static int serve_one(struct server *server, void *buffer, struct err *e)
{
    struct nbd_request request;
    pthread_mutex_lock(&server->receiving);
    /* What follows a malformed request must not be taken for the next. */
    int result = server->has_ended ? -1 : receive(server->connection, &request, buffer, e);
    server->has_ended |= result < 0;
    pthread_mutex_unlock(&server->receiving);
    if (result < 0)
        return -1;
    bool is_done = perform(server->disk, &request, buffer);
    pthread_mutex_lock(&server->sending);
    result = answer(server->connection, &request, is_done, buffer, e);
    pthread_mutex_unlock(&server->sending);
    return result;
}

static void *work(void *argument)
{
    struct server *server = argument;
    struct err e = {0};
    /* Aligned as direct I/O needs it. Only what is used of it takes memory. */
    void *buffer =
        mmap(NULL, REQUEST_MAX, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (buffer == MAP_FAILED)
        err_record_errno(&e, errno, "map a buffer");
    while (buffer != MAP_FAILED && serve_one(server, buffer, &e) == 0)
        continue;
    pthread_mutex_lock(&server->sending);
    if (!server->first_failure->code)
        *server->first_failure = e;
    pthread_mutex_unlock(&server->sending);
    shutdown(server->connection, SHUT_RDWR);
    if (buffer != MAP_FAILED)
        munmap(buffer, REQUEST_MAX);
    return NULL;
}

void nbd_serve(int connection, int disk, struct err *e)
{
    *e = (struct err){0};
    struct server server = {connection, disk, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, false, e};
    pthread_t others[WORKERS - 1];
    size_t started = 0;
    while (started < COUNT_OF(others) && pthread_create(&others[started], NULL, work, &server) == 0)
        started++;
    work(&server);
    while (started)
        pthread_join(others[--started], NULL);
}
