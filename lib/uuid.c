#include "lib/uuid.h"

#include <stdio.h>
#include <systemd/sd-id128.h>

#include "lib/text.h"

struct uuid uuid_random(void)
{
    sd_id128_t id;
    if (sd_id128_randomize(&id) < 0)
        abort();
    struct uuid uuid;
    memcpy(uuid.bytes, id.bytes, sizeof uuid.bytes);
    return uuid;
}

struct uuid_text uuid_format(const struct uuid *uuid)
{
    struct uuid_text result;
    snprintf(result.text, sizeof result.text, SD_ID128_UUID_FORMAT_STR, SD_ID128_FORMAT_VAL(*uuid));
    return result;
}

bool uuid_read(const char *text, struct uuid *uuid)
{
    sd_id128_t id;
    if (sd_id128_from_string(text, &id) < 0)
        return false;
    memcpy(uuid->bytes, id.bytes, sizeof uuid->bytes);
    return text_equal(text, uuid_format(uuid).text);
}
