#include "zone-init/counters.h"

#include <fcntl.h>

#include "lib/text.h"

struct counters counters_read(int fd)
{
    struct counters counters;
    ssize_t size = pread(fd, counters.text, sizeof counters.text - 1, 0);
    counters.text[MAX(size, 0)] = '\0';
    return counters;
}

struct counters counters_read_at(int dir, const char *path)
{
    scoped_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    return counters_read(fd);
}

uint64_t counters_get(const struct counters *counters, const char *key)
{
    for (const char *line = counters->text; *line; line += *line == '\n') {
        const char *number = text_after(line, key);
        if (number)
            return strtoull(number, NULL, 10);
        line = strchrnul(line, '\n');
    }
    return 0;
}

struct zone_memory zone_memory_read(void)
{
    struct counters counters = counters_read_at(AT_FDCWD, "/proc/meminfo");
    return (struct zone_memory){.total = counters_get(&counters, "MemTotal:") * KIB,
                                .available = counters_get(&counters, "MemAvailable:") * KIB,
                                .spare = (counters_get(&counters, "MemFree:") +
                                          counters_get(&counters, "Active(file):") +
                                          counters_get(&counters, "Inactive(file):")) *
                                         KIB};
}
