#include "zone-init/kernel-limits.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/text.h"
#include "zone-init/counters.h"

enum { PAGE = 4096, VALUE_MAX = 64 };

/* Linux's own formulas. With `spread`, the value is three: 3/4, 1 and 3/2 times it. */
static const struct limit {
    const char *path;
    uint64_t bytes_for_one, least, most;
    bool spread;
} limits[] = {
    {"/proc/sys/net/ipv4/tcp_mem", 16 * (uint64_t)PAGE, 128, UINT32_MAX, true},
    {"/proc/sys/net/ipv4/udp_mem", 8 * (uint64_t)PAGE, 128, UINT32_MAX, true},
    {"/proc/sys/net/ipv4/tcp_max_orphans", 256 * KIB, 2048, 262144, false},
    {"/proc/sys/net/netfilter/nf_conntrack_buckets", 128 * KIB, 1024, 32768, false},
    {"/proc/sys/net/netfilter/nf_conntrack_max", 16 * KIB, 4096, 262144, false},
    {"/proc/sys/fs/inotify/max_user_watches", 128 * KIB, 8192, 1048576, false},
    {"/proc/sys/fs/epoll/max_user_watches", 4608, 8192, INT32_MAX, false},
};

static void format(const struct limit *limit, uint64_t memory, char *text)
{
    uint64_t value = MIN(MAX(memory / limit->bytes_for_one, limit->least), limit->most);
    /* As Linux does, or it would read back as if the pod had set it. */
    if (strstr(limit->path, "_buckets"))
        value = roundup(value, PAGE / sizeof(void *));
    if (limit->spread)
        snprintf(text, VALUE_MAX, "%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\n", value / 4 * 3, value,
                 value / 2 * 3);
    else
        snprintf(text, VALUE_MAX, "%" PRIu64 "\n", value);
}

void kernel_limits_follow(uint64_t memory_limit)
{
    static uint64_t last_limit;
    for (const struct limit *limit = limits; limit < limits + COUNT_OF(limits); limit++) {
        char text[VALUE_MAX];
        if (last_limit) {
            struct counters current = counters_read_at(AT_FDCWD, limit->path);
            format(limit, last_limit, text);
            if (!text_equal(current.text, text))
                continue;
        }
        struct err ignored;
        format(limit, memory_limit, text);
        file_write_text(AT_FDCWD, limit->path, text, &ignored);
    }
    last_limit = memory_limit;
}
