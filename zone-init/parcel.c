#include "zone-init/parcel.h"

#include <string.h>
#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(PARCEL_FDS_MAX * sizeof(int))];
};

ssize_t parcel_send(int socket, const void *data, size_t size, const int *fds, size_t fd_count)
{
    union control control = {.bytes = {0}};
    struct iovec part = {(void *)data, size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd_count) {
        control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
    }
    return sendmsg(socket, &message, MSG_NOSIGNAL);
}

static ssize_t receive(int socket, void *data, size_t size, int fds[PARCEL_FDS_MAX], int flags)
{
    union control control = {.bytes = {0}};
    struct iovec part = {data, size};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    for (size_t i = 0; i < PARCEL_FDS_MAX; i++)
        fds[i] = -1;
    ssize_t count = recvmsg(socket, &message, flags | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (count >= 0 && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fds, control.bytes + CMSG_LEN(0), control.header.cmsg_len - CMSG_LEN(0));
    return count;
}

ssize_t parcel_receive(int socket, void *data, size_t size, int fds[PARCEL_FDS_MAX])
{
    return receive(socket, data, size, fds, 0);
}

ssize_t parcel_peek(int socket, void *data, size_t size, int fds[PARCEL_FDS_MAX])
{
    return receive(socket, data, size, fds, MSG_PEEK);
}
