/* What HTTP/1 probes and their answers look like. */
#pragma once

#include <string.h>

#include "lib/base.h"

static inline bool bytes_begin_with(const uint8_t *bytes, size_t size, const char *text)
{
    return size >= strlen(text) && memcmp(bytes, text, strlen(text)) == 0;
}

static inline bool http_is_whole(const uint8_t *request, size_t size)
{
    return memmem(request, size, "\r\n\r\n", strlen("\r\n\r\n"));
}

static inline bool http_is_probe(const uint8_t *request, size_t size)
{
    static const char agent[] = "\r\nUser-Agent: kube-probe/";
    return bytes_begin_with(request, size, "GET ") && memmem(request, size, agent, strlen(agent));
}

enum { HTTP_STATUS_SIZE = sizeof "HTTP/1.1 200" - 1 };

static inline bool http_has_status(const uint8_t *answer, size_t size, uint8_t first_digit)
{
    return size >= HTTP_STATUS_SIZE && bytes_begin_with(answer, size, "HTTP/1.") &&
           answer[strlen("HTTP/1.1 ")] == first_digit;
}

/* kubelet follows a redirection, and that request is judged in its turn, unless it is inside TLS. */
static inline bool http_has_passed(const uint8_t *answer, size_t size)
{
    return http_has_status(answer, size, '2') ||
           (http_has_status(answer, size, '3') && !memmem(answer, size, "https:", strlen("https:")));
}
