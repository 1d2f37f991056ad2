#include "network/filter/record.h"

#include <dirent.h>

#include "lib/file.h"
#include "lib/message.h"

char *filter_record_path(const struct settings *settings, const char *zone)
{
    return xasprintf("%s/" FILTER_RECORDS "/%s", settings->runtime_directory, zone);
}

Hedge__Net__Filter *filter_record_read_file(const char *path, struct err *e)
{
    size_t size = 0;
    scoped_free uint8_t *bytes = (uint8_t *)file_read(AT_FDCWD, path, ZONE_NET_MESSAGE_MAX, &size, e);
    scoped_message Hedge__Net__Filter *filter = bytes ? hedge__net__filter__unpack(NULL, size, bytes) : NULL;
    if (filter && filter->rules && filter->rules->policy && filter->node && filter->node->policy)
        return pointer_take(filter);
    if (bytes)
        err_record(e, EBADMSG, "%s is damaged", path);
    return NULL;
}

Hedge__Net__Filter *filter_record_read(const struct settings *settings, const char *zone, struct err *e)
{
    scoped_free char *path = filter_record_path(settings, zone);
    return filter_record_read_file(path, e);
}

int filter_record_write(const struct settings *settings, const Hedge__Net__Filter *filter, struct err *e)
{
    scoped_free char *path = filter_record_path(settings, filter->zone);
    ProtobufCBinaryData packed = message_pack(filter);
    scoped_free uint8_t *bytes = packed.data;
    return file_replace(path, bytes, packed.len, 0600, e);
}

struct uuid_text *filter_record_list(const struct settings *settings, size_t *count)
{
    scoped_free char *path = filter_record_path(settings, "");
    struct uuid_text *zones = NULL;
    *count = 0;
    DIR *records = opendir(path);
    if (!records)
        return NULL;
    for (const struct dirent *entry; (entry = readdir(records));) {
        struct uuid uuid;
        if (!uuid_read(entry->d_name, &uuid))
            continue;
        zones = xreallocarray(zones, *count + 1, sizeof *zones);
        zones[(*count)++] = uuid_format(&uuid);
    }
    closedir(records);
    return zones;
}
