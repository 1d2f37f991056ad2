#include "daemon/warden/announcement.h"

#include <string.h>

#include "lib/units.h"

enum { TEXT_MAX = 32, RESERVED_GRANTS = 8 };

static bool take_number(char **rest, uint64_t *value)
{
    struct err ignored;
    const char *word = strsep(rest, " ");
    return word && number_parse(word, 1, UINT32_MAX, value, &ignored) == 0;
}

int announcement_parse(const char *untrusted_text, size_t size, struct announcement *announcement,
                       struct err *e)
{
    if (size > TEXT_MAX || memchr(untrusted_text, '\0', size))
        return err_set(e, EPROTO, IDM_XENSTORE_NODE " is not a short text");
    scoped_free char *text = xstrndup(untrusted_text, size);
    char *rest = text;
    uint64_t version = 0, grant = 0, port = 0;
    if (take_number(&rest, &version) && version != IDM_LAYOUT_VERSION)
        return err_set(e, EPROTO, "the zone's rings have layout %ju, and this warden knows %d",
                       (uintmax_t)version, IDM_LAYOUT_VERSION);
    if (!version || !take_number(&rest, &grant) || !take_number(&rest, &port) || rest ||
        grant < RESERVED_GRANTS)
        return err_set(e, EPROTO, IDM_XENSTORE_NODE " is not \"VERSION HEADER_GRANT PORT\"");
    *announcement = (struct announcement){(uint32_t)grant, (uint32_t)port};
    return 0;
}

int announcement_read_grants(const struct idm_header *header, uint32_t grants[IDM_RING_PAGES], struct err *e)
{
    if (header->magic != IDM_MAGIC || header->layout_version != IDM_LAYOUT_VERSION)
        return err_set(e, EPROTO, "the announced page is no IDM header");
    memcpy(grants, header->grants, sizeof header->grants);
    return 0;
}
