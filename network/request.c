#include "network/request.h"

#include <dirent.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/framed-wait.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/uuid.h"
#include "network/attachment.h"
#include "network/configuration.h"
#include "network/join.h"
#include "network/namespace.h"

/* Each zone has a byte of one file, so that no file has to be removed while others wait for it. */
static int lock_zone(const struct settings *settings, const char *zone, struct err *e)
{
    struct uuid uuid;
    if (!uuid_read(zone, &uuid))
        return err_set(e, EINVAL, "\"%.60s\" is not a zone's id", zone);
    uint64_t halves[2];
    memcpy(halves, uuid.bytes, sizeof halves);
    struct flock byte = {.l_type = F_WRLCK, .l_start = (off_t)((halves[0] ^ halves[1]) >> 2), .l_len = 1};
    scoped_free char *path = xasprintf("%s/zone-net.lock", settings->runtime_directory);
    scoped_fd int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 || fcntl(fd, F_SETLKW, &byte) < 0 ? err_sys(e, "lock %s", path) : fd_take(&fd);
}

static int perform(const struct settings *settings, const Hedge__Net__Request *request, int client,
                   Hedge__Net__Added **added, struct err *e)
{
    if (request->kind_case == NET_REQUEST(STATUS)) {
        json_auto_t *plugins = configuration_load(settings, e);
        return plugins ? 0 : -1;
    }
    scoped_fd int lock = lock_zone(settings, request->zone, e);
    if (lock < 0)
        return -1;
    switch (request->kind_case) {
    case NET_REQUEST(ADD):
        *added = attachment_add(settings, request->zone, request->add, client, e);
        return *added ? 0 : -1;
    case NET_REQUEST(JOIN):
        return join_interface(request->zone, request->join, (int)settings->zones.start_timeout, client, e);
    case NET_REQUEST(REMOVE):
        return attachment_remove(settings, request->zone, e);
    default:
        return err_set(e, ENOSYS, "zone-net does not know this request");
    }
}

void request_serve(const struct settings *settings, const Hedge__Net__Request *request, struct framed *client)
{
    struct err e;
    Hedge__Net__Answer answer = HEDGE__NET__ANSWER__INIT;
    Hedge__Net__Failure failure = HEDGE__NET__FAILURE__INIT;
    Hedge__Net__Empty done = HEDGE__NET__EMPTY__INIT;
    scoped_message Hedge__Net__Added *added = NULL;
    if (perform(settings, request, client->fd, &added, &e) < 0) {
        failure.code = e.code;
        failure.text = text_make_printable(e.text);
        answer.kind_case = NET_ANSWER(FAILURE), answer.failure = &failure;
        if (request->kind_case != NET_REQUEST(STATUS))
            log_warning("zone %.36s: %s", request->zone, e.text);
    } else if (added) {
        answer.kind_case = NET_ANSWER(ADDED), answer.added = added;
    } else {
        answer.kind_case = NET_ANSWER(DONE), answer.done = &done;
    }
    framed_send_wait(client, &answer, CLIENT_WAIT_MS, &e);
}

void request_sweep(const struct settings *settings)
{
    scoped_free char *path = xasprintf("%s/" ZONE_NET_RECORDS, settings->state_directory);
    DIR *records = opendir(path);
    if (!records)
        return;
    for (const struct dirent *entry; (entry = readdir(records));) {
        struct uuid_text zone;
        snprintf(zone.text, sizeof zone.text, "%s", entry->d_name);
        struct err e;
        scoped_fd int lock = lock_zone(settings, zone.text, &e);
        if (lock < 0)
            continue;
        if (!text_equal(zone.text, entry->d_name))
            unlinkat(dirfd(records), entry->d_name, 0); /* a record that was still being written */
        else if (!namespace_exists(zone.text) && attachment_remove(settings, zone.text, &e) < 0)
            log_warning("zone %s, which has gone: %s", zone.text, e.text);
    }
    closedir(records);
}
