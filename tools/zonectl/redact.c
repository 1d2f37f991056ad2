#include "tools/zonectl/redact.h"

#include <string.h>

#include "lib/byte-queue.h"

#define HIDDEN "REDACTED"

char *redact_urls(const char *text)
{
    struct byte_queue clean = {0};
    for (const char *scheme_end; (scheme_end = strstr(text, "://"));) {
        const char *url = scheme_end + strlen("://"), *end = url + strcspn(url, " \t\r\n");
        const char *at = memrchr(url, '@', (size_t)(end - url)), *host = at ?: url;
        const char *query = memchr(host, '?', (size_t)(end - host));
        byte_queue_add(&clean, text, (size_t)(url - text));
        byte_queue_add(&clean, HIDDEN, at ? strlen(HIDDEN) : 0);
        byte_queue_add(&clean, host, (size_t)((query ? query + 1 : end) - host));
        byte_queue_add(&clean, HIDDEN, query ? strlen(HIDDEN) : 0);
        text = end;
    }
    byte_queue_add(&clean, text, strlen(text) + 1);
    return clean.data;
}
