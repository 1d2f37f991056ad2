#include "network/capture.h"

#include <arpa/inet.h>
#include <linux/if_packet.h>
#include <net/ethernet.h>
#include <poll.h>
#include <string.h>
#include <sys/time.h>

#include "lib/framed-wait.h"
#include "lib/message.h"
#include "network/filter/record.h"
#include "network/namespace.h"

enum { SNAP_LENGTH = 262144, BATCH_LEAST = 64 * 1024, SOCKET_BUFFER = 4 << 20, LINK_ETHERNET = 1 };

struct pcap_header {
    uint32_t magic;
    uint16_t major, minor;
    uint32_t unused[2], snap_length, link_type;
};

struct pcap_record {
    uint32_t seconds, microseconds, captured_length, length;
};

static int open_tap(const Hedge__Net__Filter *filter, struct err *e)
{
    scoped(namespace_leave) int previous = namespace_enter(filter->zone, e);
    if (previous < 0)
        return -1;
    struct sockaddr_ll interface = {
        .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = (int)filter->index};
    scoped_fd int tap = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (tap < 0 || setsockopt(tap, SOL_SOCKET, SO_TIMESTAMP, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(tap, SOL_SOCKET, SO_RCVBUFFORCE, &(int){SOCKET_BUFFER}, sizeof(int)) < 0 ||
        bind(tap, (struct sockaddr *)&interface, sizeof interface) < 0)
        return err_sys(e, "listen on the zone's interface");
    return fd_take(&tap);
}

/* Returns the size of the record, or -1 with errno set. */
static ssize_t read_record(int tap, uint8_t *to)
{
    struct timeval time;
    _Alignas(struct cmsghdr) uint8_t stamp[CMSG_SPACE(sizeof time)] = {0};
    struct iovec frame = {to + sizeof(struct pcap_record), SNAP_LENGTH};
    struct msghdr message = {
        .msg_iov = &frame, .msg_iovlen = 1, .msg_control = stamp, .msg_controllen = sizeof stamp};
    ssize_t length = recvmsg(tap, &message, MSG_TRUNC);
    if (length < 0)
        return -1;
    memcpy(&time, stamp + CMSG_LEN(0), sizeof time);
    struct pcap_record record = {(uint32_t)time.tv_sec, (uint32_t)time.tv_usec,
                                 (uint32_t)MIN(length, SNAP_LENGTH), (uint32_t)length};
    memcpy(to, &record, sizeof record);
    return (ssize_t)(sizeof record + record.captured_length);
}

static int send_batch(int tap, struct framed *client, void *bytes, size_t size, struct err *e)
{
    struct tpacket_stats counts = {0}; /* since they were last read */
    getsockopt(tap, SOL_PACKET, PACKET_STATISTICS, &counts, &(socklen_t){sizeof counts});
    if (counts.tp_drops &&
        framed_send_wait(client, net_answer(MISSED, .missed = counts.tp_drops), READER_WAIT_MS, e) < 0)
        return -1;
    return size ? framed_send_wait(client, net_answer(CAPTURED, .captured = {size, bytes}), READER_WAIT_MS, e)
                : 0;
}

int capture_serve(const struct settings *settings, const char *zone, struct framed *client, struct err *e)
{
    struct uuid uuid;
    scoped_message Hedge__Net__Filter *filter =
        uuid_read(zone, &uuid) ? filter_record_read(settings, zone, e) : NULL;
    scoped_fd int tap = filter ? open_tap(filter, e) : err_set(e, ENOENT, "the zone has no network");
    struct pcap_header header = {0xa1b2c3d4, 2, 4, .snap_length = SNAP_LENGTH, LINK_ETHERNET};
    if (tap < 0 || send_batch(tap, client, &header, sizeof header, e) < 0)
        return -1;
    scoped_free uint8_t *batch = xcalloc(1, BATCH_LEAST + sizeof(struct pcap_record) + SNAP_LENGTH);
    struct pollfd watched[] = {{tap, POLLIN, 0}, {client->fd, POLLRDHUP, 0}};
    for (bool is_down = false;
         poll(watched, COUNT_OF(watched), is_down ? 0 : -1) > 0 && !watched[1].revents;) {
        size_t used = 0;
        ssize_t size = 0;
        while (used < BATCH_LEAST && (size = read_record(tap, batch + used)) > 0)
            used += (size_t)size;
        /* That is reported ahead of the frames that still wait. */
        is_down |= size < 0 && errno != EAGAIN;
        if (send_batch(tap, client, batch, used, e) < 0)
            return -1;
    }
    return 0;
}
