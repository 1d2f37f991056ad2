#include "lib/rpc-common.h"

#include <ctype.h>
#include <stdio.h>

#include "lib/text.h"
#include "lib/units.h"

#define UNKNOWN "2"

enum { TIMEOUT_NUMBER_MAX = 99999999 };

/* The first row of a status gives its errno. */
static const struct status {
    int code;
    const char *number, *name;
} statuses[] = {
    {0, "0", "OK"},
    {ECANCELED, "1", "Canceled"},
    {EINVAL, "3", "InvalidArgument"},
    {E2BIG, "3", "InvalidArgument"},
    {ETIMEDOUT, "4", "DeadlineExceeded"},
    {ENOENT, "5", "NotFound"},
    {EEXIST, "6", "AlreadyExists"},
    {EACCES, "7", "PermissionDenied"},
    {EPERM, "7", "PermissionDenied"},
    {ENOSPC, "8", "ResourceExhausted"},
    {ENOMEM, "8", "ResourceExhausted"},
    {EFBIG, "8", "ResourceExhausted"},
    {EBUSY, "9", "FailedPrecondition"},
    {ESRCH, "9", "FailedPrecondition"},
    {ENOSYS, "12", "Unimplemented"},
    {EHOSTDOWN, "14", "Unavailable"}, /* the server has lost a server of its own */
    {EBADMSG, "15", "DataLoss"},
};

static const struct status *status_of(const struct err *failure)
{
    static const struct status unknown = {.number = UNKNOWN, .name = "Unknown"};
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (statuses[i].code == (failure ? failure->code : 0))
            return &statuses[i];
    return &unknown;
}

const char *rpc_status_name(const struct err *failure)
{
    return status_of(failure)->name;
}

static char *percent_encode(const char *text)
{
    char *encoded = xcalloc(3 * strlen(text) + 1, 1), *end = encoded;
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        /* HTTP/2 forbids a space at either end of a value. */
        bool is_inner_space = *at == ' ' && end != encoded && at[1];
        if (is_inner_space || (*at > ' ' && *at <= '~' && *at != '%'))
            *end++ = (char)*at;
        else
            end += snprintf(end, sizeof "%00", "%%%02X", *at);
    }
    return encoded;
}

static char *percent_decode(const char *encoded)
{
    char *text = xstrdup(encoded), *end = text;
    for (const char *at = encoded; *at; at++) {
        if (at[0] == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
            *end++ = (char)strtoul((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        } else {
            *end++ = *at;
        }
    }
    *end = '\0';
    return text;
}

struct rpc_status rpc_status_from(const struct err *failure)
{
    struct rpc_status status = {.text = failure ? percent_encode(failure->text) : NULL};
    snprintf(status.number, sizeof status.number, "%s", status_of(failure)->number);
    return status;
}

static int errno_of(const char *number)
{
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (text_equal(statuses[i].number, number))
            return statuses[i].code;
    return EIO;
}

int rpc_status_check(const struct rpc_status *status, struct err *e)
{
    if (!*status->number)
        return err_set(e, ENOTCONN, "the connection to the server was lost");
    int code = errno_of(status->number);
    if (code == 0)
        return 0;
    if (!status->text || !*status->text)
        return err_code(e, code, "the call failed");
    scoped_free char *text = percent_decode(status->text);
    return err_set(e, code, "%s", text);
}

char *rpc_timeout_format(uint64_t milliseconds)
{
    if (milliseconds <= TIMEOUT_NUMBER_MAX)
        return xasprintf("%jum", (uintmax_t)milliseconds);
    return xasprintf("%juS", (uintmax_t)MIN(milliseconds / 1000 + 1, TIMEOUT_NUMBER_MAX));
}

uint64_t rpc_timeout_parse(const char *text)
{
    static const struct {
        const char *name;
        uint64_t ns;
    } units[] = {{"H", 3600 * NS_PER_S}, {"M", 60 * NS_PER_S}, {"S", NS_PER_S},
                 {"m", NS_PER_MS},       {"u", 1000},          {"n", 1}};
    char *unit = NULL;
    uint64_t number = strtoull(text, &unit, 10), ns = 0;
    for (size_t i = 0; i < COUNT_OF(units) && unit != text && number <= TIMEOUT_NUMBER_MAX; i++)
        if (text_equal(unit, units[i].name) && !__builtin_mul_overflow(number, units[i].ns, &ns))
            return ns ? (ns - 1) / NS_PER_MS + 1 : 1;
    return 0;
}
