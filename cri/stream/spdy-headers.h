/* SPDY's header blocks. Each direction of a connection is one zlib stream. */
#pragma once

#include <zlib.h>

#include "cri/stream/mux.h"

enum { SPDY_HEADERS_MAX = 16 * 1024, SPDY_DICTIONARY_SIZE = 1423, SPDY_EMPTY_HEADERS_MAX = 64 };

struct spdy_headers {
    z_stream in, out;
};

const uint8_t *spdy_dictionary(void);

void spdy_headers_init(struct spdy_headers *state);
void spdy_headers_free(struct spdy_headers *state);

int spdy_headers_read(struct spdy_headers *state, const uint8_t *block, size_t size,
                      struct stream_headers *headers, struct err *e);

/* Returns the size of the next block to send, which has no headers. */
size_t spdy_headers_write_empty(struct spdy_headers *state, uint8_t block[SPDY_EMPTY_HEADERS_MAX]);

static inline uint32_t spdy_number(const uint8_t *bytes)
{
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}
