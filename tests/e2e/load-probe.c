/* A workload for a zone or a pod.
 *   load-probe touch MIB [FILE]  marks that much memory, says so, and keeps it for as long as FILE exists
 *   load-probe threads COUNT     has that many threads at once
 *   load-probe work MS           prints how many rounds of arithmetic it did in that time
 *   load-probe clock MS          prints how often in that time the clock stood still across a system call */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "lib/text.h"
#include "lib/units.h"

#define MARK "load-probe was here"

static int touch(uint64_t mebibytes, const char *file)
{
    uint64_t began = monotonic_ns();
    char *memory = mmap(NULL, mebibytes * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return EXIT_FAILURE;
    for (uint64_t at = 0; at < mebibytes * MIB; at += 4 * KIB)
        memcpy(memory + at, MARK, sizeof MARK);
    printf("touched in %ju ms\n", (uintmax_t)((monotonic_ns() - began) / NS_PER_MS));
    fflush(stdout);
    while (file && access(file, F_OK) == 0)
        usleep(500 * 1000);
    return EXIT_SUCCESS;
}

static void *rest(void *unused)
{
    pause();
    return unused;
}

static int start_threads(uint64_t count)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 * KIB);
    uint64_t started = 0;
    for (pthread_t thread; started < count && pthread_create(&thread, &small, rest, NULL) == 0;)
        started++;
    printf("%ju\n", (uintmax_t)started);
    return EXIT_SUCCESS;
}

static int work(uint64_t milliseconds)
{
    volatile uint64_t value = 1;
    uint64_t rounds = 0;
    for (uint64_t end = monotonic_ns() + milliseconds * NS_PER_MS; monotonic_ns() < end; rounds++)
        for (int step = 0; step < 200000; step++)
            value = value * 6364136223846793005U + 1;
    printf("%ju\n", (uintmax_t)rounds);
    return EXIT_SUCCESS;
}

static int watch_clock(uint64_t milliseconds)
{
    uint64_t standstills = 0, last = monotonic_ns();
    for (uint64_t end = last + milliseconds * NS_PER_MS; last < end;) {
        getppid();
        uint64_t now = monotonic_ns();
        standstills += now <= last;
        last = now;
    }
    printf("%ju\n", (uintmax_t)standstills);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    uint64_t number = 0;
    struct err e;
    if (argc < 3 || number_parse(argv[2], 0, UINT32_MAX, &number, &e) < 0)
        return EXIT_FAILURE;
    if (text_equal(argv[1], "touch"))
        return touch(number, argv[3]);
    if (text_equal(argv[1], "clock"))
        return watch_clock(number);
    return text_equal(argv[1], "threads") ? start_threads(number) : work(number);
}
