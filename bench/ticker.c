/* Shows from outside how long a guest stands still.
 *   ticker send TO [OWN]   sends a datagram every 10 ms. As a guest's init, it first gives eth0 that address
 *   ticker watch           prints "ready", and once its input has ended the longest silence, in microseconds
 */
#include <arpa/inet.h>
#include <err.h>
#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/time.h>
#include <unistd.h>

#include <linux/sockios.h>

enum { PORT = 9782, INTERVAL_US = 10000 };

static struct sockaddr_in address_of(const char *text)
{
    return (struct sockaddr_in){AF_INET, htons(PORT), .sin_addr.s_addr = inet_addr(text)};
}

static _Noreturn void send_ticks(int fd, const char *to, const char *own)
{
    struct sockaddr_in watcher = address_of(to), card = address_of(own ?: to);
    struct ifreq addressing = {.ifr_name = "eth0"}, raising = {.ifr_name = "eth0", .ifr_flags = IFF_UP};
    memcpy(&addressing.ifr_addr, &card, sizeof card);
    while (own && (ioctl(fd, SIOCSIFADDR, &addressing) < 0 || ioctl(fd, SIOCSIFFLAGS, &raising) < 0))
        usleep(INTERVAL_US);
    for (;; usleep(INTERVAL_US))
        sendto(fd, "", 0, MSG_DONTWAIT, (struct sockaddr *)&watcher, sizeof watcher);
}

/* By the kernel's time of arrival, since this process may be kept waiting. */
static long receive_tick(int fd)
{
    struct timeval time;
    if (recv(fd, NULL, 0, 0) < 0 || ioctl(fd, SIOCGSTAMP, &time) < 0)
        err(EXIT_FAILURE, "receive");
    return time.tv_sec * 1000000 + time.tv_usec;
}

static void watch(int fd)
{
    struct sockaddr_in any = address_of("0.0.0.0");
    if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){1 << 22}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&any, sizeof any) < 0)
        err(EXIT_FAILURE, "listen");
    long last = 0, longest = 0;
    for (int i = 0; i < 10; i++)
        last = receive_tick(fd);
    dprintf(STDOUT_FILENO, "ready\n");
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    /* The last of these come after its input has ended, and so after any pause. */
    for (int left = 100; left; left -= poll(&input, 1, 0) > 0) {
        long now = receive_tick(fd);
        longest = now - last > longest ? now - last : longest;
        last = now;
    }
    printf("%ld\n", longest);
}

int main(int argc, char **argv)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (argc > 2 && strcmp(argv[1], "send") == 0)
        send_ticks(fd, argv[2], argv[3]);
    if (argc != 2 || strcmp(argv[1], "watch") != 0)
        errx(EXIT_FAILURE, "usage: ticker send TO [OWN], or ticker watch");
    watch(fd);
    return EXIT_SUCCESS;
}
