#include "lib/cpu-list.h"

#include <string.h>

#include "lib/text-append.h"
#include "lib/units.h"

static int add_range(char *range, cpu_set_t *cpus, struct err *e)
{
    const char *from = strsep(&range, "-");
    uint64_t first = 0, last = 0;
    if (number_parse(from, 0, CPU_SETSIZE - 1, &first, e) < 0 ||
        number_parse(range ?: from, first, CPU_SETSIZE - 1, &last, e) < 0)
        return -1;
    for (uint64_t cpu = first; cpu <= last; cpu++)
        CPU_SET(cpu, cpus);
    return 0;
}

int cpu_list_parse(const char *text, cpu_set_t *cpus, struct err *e)
{
    scoped_free char *copy = xstrdup(text);
    CPU_ZERO(cpus);
    /* A comma may end it, which tells a list of one from a count. */
    char *rest = copy;
    do
        if (add_range(strsep(&rest, ","), cpus, e) < 0)
            return err_set(e, EINVAL, "\"%.100s\" is not a list of CPUs, such as 2-3,8", text);
    while (rest && *rest);
    return 0;
}

char *cpu_list_format(const cpu_set_t *cpus)
{
    char *text = xstrdup("");
    for (int first = 0; first < CPU_SETSIZE; first++) {
        if (!CPU_ISSET(first, cpus))
            continue;
        int last = first;
        while (last + 1 < CPU_SETSIZE && CPU_ISSET(last + 1, cpus))
            last++;
        text_append(&text, "%s%d", *text ? "," : "", first);
        if (last > first)
            text_append(&text, "-%d", last);
        first = last;
    }
    return text;
}
