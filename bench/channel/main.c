/* As a guest's init, this serves both channels. In the root zone, `channel-probe DOMAIN ROUNDS` has them take
 * turns, and prints a line for each trial: its name, the channel's, and the microseconds that it took. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>

#include "bench/channel/channel.h"
#include "lib/units.h"

enum { SMALL = 64, TRIPS = 1000, BULK_MESSAGES = 256 * MIB / MESSAGE_MAX };

static const struct channel *const channels[] = {&idm_channel, &vchan_channel};
static const struct {
    const char *name;
    struct trial trial;
} trials[] = {
    {"trips", {TRIPS, 1, {SMALL, 1, SMALL}}},
    {"from-zone", {1, 1, {SMALL, BULK_MESSAGES, MESSAGE_MAX}}},
    {"to-zone", {1, BULK_MESSAGES, {MESSAGE_MAX, 1, SMALL}}},
};

static int serve(struct err *e)
{
    if (mount("dev", "/dev", "devtmpfs", 0, NULL) < 0)
        return err_sys(e, "mount /dev");
    pid_t child = fork();
    return child < 0 ? err_sys(e, "fork") : channels[child == 0]->serve(e);
}

static int run_round(struct err *e)
{
    for (size_t t = 0; t < COUNT_OF(trials); t++)
        for (size_t c = 0; c < COUNT_OF(channels); c++) {
            uint64_t began = monotonic_ns();
            if (channels[c]->run(&trials[t].trial, e) < 0)
                return -1;
            printf("%s %s %" PRIu64 "\n", trials[t].name, channels[c]->name,
                   (monotonic_ns() - began) / NS_PER_US);
        }
    return 0;
}

static int ask(int argc, char **argv, struct err *e)
{
    uint64_t domain = 0, rounds = 0;
    if (argc != 3)
        return err_set(e, EINVAL, "usage: channel-probe DOMAIN ROUNDS");
    if (number_parse(argv[1], 1, UINT16_MAX, &domain, e) < 0 ||
        number_parse(argv[2], 1, 1000, &rounds, e) < 0)
        return -1;
    for (size_t c = 0; c < COUNT_OF(channels); c++)
        if (channels[c]->connect((uint32_t)domain, e) < 0)
            return -1;
    while (rounds--)
        if (run_round(e) < 0)
            return -1;
    return 0;
}

int main(int argc, char **argv)
{
    struct err e;
    if ((getpid() == 1 ? serve(&e) : ask(argc, argv, &e)) == 0)
        return 0;
    fprintf(stderr, "channel-probe: %s\n", e.text);
    return 1;
}
