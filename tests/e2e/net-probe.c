/* Traffic for the tests of networks, in a zone or the root zone: net-probe VERB ADDRESS PORT [SIZE]
 *   echo      serves TCP and UDP, until it is killed
 *   tcp, udp  sends SIZE bytes to an echo, once, and checks each byte that comes back
 *   resolve   answers every DNS query with the IPv4 address that is given as SIZE. A name that
 *             starts with a digit gets there through a CNAME, whose TTL is that digit
 *   original  tells each connection where it was going before NAT
 * On eth0 itself, with frames in hexadecimal:
 *   net-probe send FRAME...
 *   net-probe watch PREFIX   prints the sixth byte of each frame that starts with these five, until that is 0
 */
#include <arpa/inet.h>
#include <ctype.h>
#include <err.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netdb.h>
#include <netpacket/packet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include <linux/netfilter_ipv4.h>

enum { PATIENCE_S = 150 };

static struct addrinfo *address;
static char buffer[1 << 16];

static ssize_t must(ssize_t result, const char *what)
{
    if (result < 0)
        err(EXIT_FAILURE, "%s", what);
    return result;
}

static int serve(int type)
{
    int fd = (int)must(socket(address->ai_family, type, 0), "socket"), on = 1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    must(bind(fd, address->ai_addr, address->ai_addrlen), "bind");
    if (type == SOCK_STREAM)
        must(listen(fd, 1), "listen");
    return fd;
}

static void say_ready(void)
{
    must(dprintf(STDOUT_FILENO, "ready\n"), "write");
}

static _Noreturn void echo(void)
{
    int listener = serve(SOCK_STREAM), datagrams = serve(SOCK_DGRAM);
    say_ready();
    if (must(fork(), "fork") == 0)
        for (;;) {
            struct sockaddr_storage peer;
            socklen_t length = sizeof peer;
            ssize_t size = must(
                recvfrom(datagrams, buffer, sizeof buffer, 0, (struct sockaddr *)&peer, &length), "receive");
            sendto(datagrams, buffer, (size_t)size, 0, (struct sockaddr *)&peer, length);
        }
    for (;;) {
        int fd = (int)must(accept(listener, NULL, NULL), "accept");
        for (ssize_t size; (size = read(fd, buffer, sizeof buffer)) > 0;)
            send(fd, buffer, (size_t)size, MSG_NOSIGNAL);
        close(fd);
    }
}

static _Noreturn void tell_original(void)
{
    int listener = serve(SOCK_STREAM);
    say_ready();
    for (;;) {
        int fd = (int)must(accept(listener, NULL, NULL), "accept");
        struct sockaddr_in original;
        must(getsockopt(fd, IPPROTO_IP, SO_ORIGINAL_DST, &original, &(socklen_t){sizeof original}),
             "SO_ORIGINAL_DST");
        dprintf(fd, "%s:%u\n", inet_ntoa(original.sin_addr), ntohs(original.sin_port));
        close(fd);
    }
}

static _Noreturn void resolve(in_addr_t answer)
{
    enum { HEADER = 12, QUERY_MAX = 512, TYPE_A = 1, TYPE_CNAME = 5 };
    /* The question's name, A, IN, a TTL of 300 s, and 4 bytes. */
    static const unsigned char record[] = {0xc0, HEADER, 0, TYPE_A, 0, 1, 0, 0, 1, 44, 0, 4};
    int fd = serve(SOCK_DGRAM);
    say_ready();
    for (;;) {
        struct sockaddr_storage peer;
        socklen_t length = sizeof peer;
        char *end =
            buffer + must(recvfrom(fd, buffer, QUERY_MAX, 0, (struct sockaddr *)&peer, &length), "receive");
        buffer[2] |= (char)0x80;
        buffer[7] = (char)(end - buffer > HEADER && end[-3] == TYPE_A);
        char name = HEADER;
        if (buffer[7] && isdigit(buffer[HEADER + 1])) {
            const unsigned char alias[] = {
                0xc0, HEADER, 0, TYPE_CNAME, 0,   1,   0, 0, 0, buffer[HEADER + 1] - '0',
                0,    5,      3, 'c',        'd', 'n', 0};
            end = mempcpy(end, alias, sizeof alias);
            name = (char)(end - buffer - 5);
            buffer[7]++;
        }
        if (buffer[7]) {
            memcpy(mempcpy(end, record, sizeof record), &answer, sizeof answer);
            end[1] = name;
            end += sizeof record + sizeof answer;
        }
        sendto(fd, buffer, (size_t)(end - buffer), 0, (struct sockaddr *)&peer, length);
    }
}

static void exchange(int type, size_t size)
{
    alarm(PATIENCE_S);
    unsigned char *data = malloc(size);
    if (!data)
        err(EXIT_FAILURE, "malloc");
    uint64_t state = 1;
    for (size_t i = 0; i < size; i++)
        data[i] = (state = state * 6364136223846793005U + 1) >> 56;
    int fd = (int)must(socket(address->ai_family, type, 0), "socket");
    must(connect(fd, address->ai_addr, address->ai_addrlen), "connect");
    if (must(fork(), "fork") == 0)
        _exit(must(write(fd, data, size), "send") != (ssize_t)size);
    for (size_t done = 0, count; done < size; done += count) {
        count = (size_t)must(read(fd, buffer, sizeof buffer), "receive");
        if (count == 0 || count > size - done || memcmp(buffer, data + done, count) != 0)
            errx(EXIT_FAILURE, "the echo differs after %zu bytes", done);
    }
    free(data);
}

static int open_wire(uint16_t protocol)
{
    struct sockaddr_ll card = {AF_PACKET, htons(protocol), .sll_ifindex = (int)if_nametoindex("eth0")};
    int fd = (int)must(socket(AF_PACKET, SOCK_RAW, 0), "socket");
    must(bind(fd, (struct sockaddr *)&card, sizeof card), "bind");
    return fd;
}

static size_t decode(const char *text, char *to)
{
    size_t size = strlen(text) / 2;
    for (size_t i = 0; i < size; i++)
        to[i] = (char)strtoul((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
    return size;
}

static int send_frames(char **frames)
{
    for (int fd = open_wire(0); *frames; frames++)
        must(write(fd, buffer, decode(*frames, buffer)), "send");
    return EXIT_SUCCESS;
}

static int watch_frames(const char *prefix)
{
    size_t size = decode(prefix, buffer);
    int fd = open_wire(ETH_P_ALL);
    must(setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){1 << 22}, sizeof(int)), "make room");
    say_ready();
    alarm(PATIENCE_S);
    for (unsigned char start[ETH_ALEN]; must(read(fd, start, sizeof start), "receive");) {
        if (memcmp(start, buffer, MIN(size, sizeof start)) != 0)
            continue;
        if (!start[ETH_ALEN - 1])
            break;
        printf("%d\n", start[ETH_ALEN - 1]);
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc > 2 && strcmp(argv[1], "send") == 0)
        return send_frames(argv + 2);
    if (argc == 3 && strcmp(argv[1], "watch") == 0)
        return watch_frames(argv[2]);
    if (argc < 4 ||
        getaddrinfo(argv[2], argv[3], &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &address) != 0)
        errx(EXIT_FAILURE, "usage: net-probe VERB ADDRESS PORT [SIZE]");
    if (strcmp(argv[1], "echo") == 0)
        echo();
    if (strcmp(argv[1], "resolve") == 0 && argc > 4)
        resolve(inet_addr(argv[4]));
    if (strcmp(argv[1], "original") == 0)
        tell_original();
    exchange(strcmp(argv[1], "udp") == 0 ? SOCK_DGRAM : SOCK_STREAM,
             argc > 4 ? strtoul(argv[4], NULL, 10) : 1);
    return EXIT_SUCCESS;
}
