#include "zone-init/execs.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "idm/idm.h"
#include "lib/units.h"
#include "zone-init/cgroup.h"
#include "zone-init/loop.h"

/* Within what the warden passes on. */
#define PRICE_NS (250 * NS_PER_MS)
enum { BURST = 12, READS_AT_ONCE = 64, EXEC_EVENT = 2 };
enum { EVENT_OFFSET = NLMSG_HDRLEN + sizeof(struct cn_msg) };

static int announcements = -1;
static uint32_t untold;
static uint64_t paid_until;

void execs_open(void)
{
    /* Forks and exits are not to wake us. */
    struct sock_filter only_execs[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, EVENT_OFFSET + offsetof(struct proc_event, what)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(EXEC_EVENT), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sock_fprog filter = {COUNT_OF(only_execs), only_execs};
    struct sockaddr_nl group = {.nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC};
    uint32_t operation = PROC_CN_MCAST_LISTEN;
    struct nlmsghdr header = {.nlmsg_len = EVENT_OFFSET + sizeof operation, .nlmsg_type = NLMSG_DONE};
    struct cn_msg message = {.id = {CN_IDX_PROC, CN_VAL_PROC}, .len = sizeof operation};
    struct iovec parts[] = {
        {&header, sizeof header}, {&message, sizeof message}, {&operation, sizeof operation}};
    struct err ignored;
    announcements = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_CONNECTOR);
    if (setsockopt(announcements, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) < 0 ||
        bind(announcements, (struct sockaddr *)&group, sizeof group) < 0 ||
        writev(announcements, parts, COUNT_OF(parts)) < 0 || loop_watch(announcements, EPOLLIN, &ignored) < 0)
        fd_close(&announcements);
}

/* Returns 0 once there is none. */
static pid_t receive_pid(void)
{
    uint8_t bytes[EVENT_OFFSET + sizeof(struct proc_event)] = {0};
    struct proc_event event;
    if (recv(announcements, bytes, sizeof bytes, 0) >= 0) {
        memcpy(&event, bytes + EVENT_OFFSET, sizeof event);
        return event.event_data.exec.process_tgid;
    }
    if (errno == ENOBUFS)
        untold++, loop_again();
    else
        loop_clear(announcements);
    return 0;
}

static size_t read_text(pid_t pid, const char *name, char text[IDM_COMMAND_MAX])
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, text, IDM_COMMAND_MAX);
    for (ssize_t i = 0; i < size; i++)
        if (text[i] == '\0' || text[i] == '\n')
            text[i] = ' ';
    return size <= 0 ? 0 : (size_t)size - (text[size - 1] == ' ');
}

static bool describe(pid_t pid, Hedge__Idm__Event *event)
{
    static char command[IDM_COMMAND_MAX];
    /* One that has ended keeps only its name, until its parent has seen that. */
    size_t size = read_text(pid, "cmdline", command) ?: read_text(pid, "comm", command);
    event->command = (ProtobufCBinaryData){size, (uint8_t *)command};
    event->container = size ? cgroup_container_of(pid) : 0;
    return size > 0;
}

bool execs_take(Hedge__Idm__Event *event, bool can_tell)
{
    for (int reads = 0; announcements >= 0 && loop_ready(announcements); reads++) {
        if (reads == READS_AT_ONCE)
            loop_again();
        pid_t pid = reads < READS_AT_ONCE ? receive_pid() : 0;
        if (!pid)
            break;
        uint64_t now = monotonic_ns(), price = MAX(paid_until, now) + PRICE_NS;
        if (can_tell && price <= now + BURST * PRICE_NS && describe(pid, event)) {
            paid_until = price;
            event->untold = execs_take_untold();
            return true;
        }
        untold++;
    }
    return false;
}

uint32_t execs_take_untold(void)
{
    uint32_t count = untold;
    untold = 0;
    return count;
}
