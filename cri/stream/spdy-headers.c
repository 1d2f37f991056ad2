#include "cri/stream/spdy-headers.h"

#include "lib/text.h"

/* The protocol fixes the dictionary: these words, each behind its length, and then the text. */
static const char dictionary_words[] =
    "options|head|post|put|delete|trace|accept|accept-charset|accept-encoding|accept-language|"
    "accept-ranges|age|allow|authorization|cache-control|connection|content-base|content-encoding|"
    "content-language|content-length|content-location|content-md5|content-range|content-type|date|etag|"
    "expect|expires|from|host|if-match|if-modified-since|if-none-match|if-range|if-unmodified-since|"
    "last-modified|location|max-forwards|pragma|proxy-authenticate|proxy-authorization|range|referer|"
    "retry-after|server|te|trailer|transfer-encoding|upgrade|user-agent|vary|via|warning|"
    "www-authenticate|method|get|status|200 OK|version|HTTP/1.1|url|public|set-cookie|keep-alive|origin|";
static const char dictionary_text[] =
    "100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505"
    "203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized"
    "403 Forbidden404 Not Found500 Internal Server Error501 Not Implemented503 Service Unavailable"
    "Jan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMT"
    "chunked,text/html,image/png,image/jpg,image/gif,application/xml,application/xhtml+xml,text/plain,"
    "text/javascript,publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0.";

const uint8_t *spdy_dictionary(void)
{
    static uint8_t dictionary[SPDY_DICTIONARY_SIZE];
    if (dictionary[SPDY_DICTIONARY_SIZE - 1])
        return dictionary;
    uint8_t *next = dictionary;
    for (const char *word = dictionary_words; *word;) {
        size_t length = strcspn(word, "|");
        next[3] = (uint8_t)length;
        next = mempcpy(next + 4, word, length);
        word += length + 1;
    }
    memcpy(next, dictionary_text, sizeof dictionary_text - 1);
    return dictionary;
}

void spdy_headers_init(struct spdy_headers *state)
{
    /* We send only empty blocks, so the smallest compressor that holds the dictionary will do. */
    enum { WINDOW_BITS = 11, MEMORY_LEVEL = 1 };
    *state = (struct spdy_headers){0};
    if (inflateInit(&state->in) != Z_OK ||
        deflateInit2(&state->out, Z_BEST_SPEED, Z_DEFLATED, WINDOW_BITS, MEMORY_LEVEL, Z_FIXED) != Z_OK ||
        deflateSetDictionary(&state->out, spdy_dictionary(), SPDY_DICTIONARY_SIZE) != Z_OK)
        abort(); /* only for want of memory */
}

void spdy_headers_free(struct spdy_headers *state)
{
    inflateEnd(&state->in);
    deflateEnd(&state->out);
}

size_t spdy_headers_write_empty(struct spdy_headers *state, uint8_t block[SPDY_EMPTY_HEADERS_MAX])
{
    static uint8_t count[4];
    z_stream *out = &state->out;
    out->next_in = count;
    out->avail_in = sizeof count;
    out->next_out = block;
    out->avail_out = SPDY_EMPTY_HEADERS_MAX;
    deflate(out, Z_SYNC_FLUSH);
    return SPDY_EMPTY_HEADERS_MAX - out->avail_out;
}

struct span {
    const uint8_t *data;
    size_t size;
};

static bool take_number(struct span *rest, uint32_t *number)
{
    if (rest->size < 4)
        return false;
    *number = spdy_number(rest->data);
    *rest = (struct span){rest->data + 4, rest->size - 4};
    return true;
}

static bool take_text(struct span *rest, struct span *text)
{
    uint32_t size = 0;
    if (!take_number(rest, &size) || size > rest->size)
        return false;
    *text = (struct span){rest->data, size};
    *rest = (struct span){rest->data + size, rest->size - size};
    return true;
}

static bool is_named(struct span name, const char *wanted)
{
    return name.size == strlen(wanted) && memcmp(name.data, wanted, name.size) == 0;
}

static int parse(struct span rest, struct stream_headers *headers, struct err *e)
{
    *headers = (struct stream_headers){0};
    uint32_t count = 0;
    if (!take_number(&rest, &count))
        return err_set(e, EPROTO, "a header block is cut short");
    for (; count; count--) {
        struct span name, value;
        if (!take_text(&rest, &name) || !take_text(&rest, &value))
            return err_set(e, EPROTO, "a header block is cut short");
        char *field = is_named(name, "streamtype")  ? headers->type
                      : is_named(name, "port")      ? headers->port
                      : is_named(name, "requestid") ? headers->request_id
                                                    : NULL;
        if (field && value.size >= sizeof headers->type)
            return err_set(e, EPROTO, "the header %.*s is over the limit of %zu bytes", (int)name.size,
                           (const char *)name.data, sizeof headers->type - 1);
        if (field)
            *(char *)mempcpy(field, value.data, value.size) = '\0';
    }
    return rest.size ? err_set(e, EPROTO, "a header block goes on after its last header") : 0;
}

int spdy_headers_read(struct spdy_headers *state, const uint8_t *block, size_t size,
                      struct stream_headers *headers, struct err *e)
{
    uint8_t plain[SPDY_HEADERS_MAX + 1];
    z_stream *in = &state->in;
    in->next_in = (uint8_t *)block;
    in->avail_in = size;
    in->next_out = plain;
    in->avail_out = sizeof plain;
    int result = inflate(in, Z_SYNC_FLUSH);
    if (result == Z_NEED_DICT && inflateSetDictionary(in, spdy_dictionary(), SPDY_DICTIONARY_SIZE) == Z_OK)
        result = inflate(in, Z_SYNC_FLUSH);
    if (result != Z_OK)
        return err_set(e, EPROTO, "a header block is not compressed as SPDY/3 has it");
    if (!in->avail_out)
        return err_set(e, EMSGSIZE, "a header block is over the limit of %d bytes", SPDY_HEADERS_MAX);
    return parse((struct span){plain, sizeof plain - in->avail_out}, headers, e);
}
