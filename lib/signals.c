#include "lib/signals.h"

#include <signal.h>
#include <string.h>
#include <strings.h>

#include "lib/units.h"

enum { REALTIME_FIRST = 34, REALTIME_LAST = 64 };

/* These return 0 for what they do not know. */
static int small_number(const char *text, int most)
{
    struct err ignored;
    uint64_t value = 0;
    return number_parse(text, 1, most, &value, &ignored) < 0 ? 0 : (int)value;
}

static int realtime_signal(const char *name, const char *base_name, int base, char sign)
{
    size_t length = strlen(base_name);
    if (strncasecmp(name, base_name, length) != 0)
        return 0;
    if (!name[length])
        return base;
    int distance = name[length] == sign ? small_number(name + length + 1, REALTIME_LAST - REALTIME_FIRST) : 0;
    if (!distance)
        return 0;
    return sign == '+' ? base + distance : base - distance;
}

static int named_signal(const char *name)
{
    static const struct {
        const char *name;
        int number;
    } aliases[] = {{"IO", SIGIO}, {"IOT", SIGABRT}, {"CLD", SIGCHLD}};
    for (int number = 1; number <= SIGSYS; number++)
        if (sigabbrev_np(number) && strcasecmp(name, sigabbrev_np(number)) == 0)
            return number;
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (strcasecmp(name, aliases[i].name) == 0)
            return aliases[i].number;
    return realtime_signal(name, "RTMIN", REALTIME_FIRST, '+')
               ?: realtime_signal(name, "RTMAX", REALTIME_LAST, '-');
}

int signal_parse(const char *text, int *number, struct err *e)
{
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    int found = small_number(text, REALTIME_LAST) ?: named_signal(name);
    if (!found)
        return err_set(e, EINVAL, "\"%s\" is not a signal such as TERM, SIGHUP, 9 or RTMIN+3", text);
    *number = found;
    return 0;
}
