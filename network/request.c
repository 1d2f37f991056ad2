#include "network/request.h"

#include <dirent.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/framed-wait.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/service.h"
#include "lib/socket.h"
#include "lib/text.h"
#include "lib/uuid.h"
#include "network/attachment.h"
#include "network/capture.h"
#include "network/configuration.h"
#include "network/drivers/drivers.h"
#include "network/filter/filter.h"
#include "network/flows/carry.h"
#include "network/flows/serve.h"
#include "network/join.h"
#include "network/kept-address.h"
#include "network/namespace.h"
#include "network/probes/stand-in.h"

enum { QUICK_WAIT_MS = 1000 };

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

static int remove_network(const struct settings *settings, const char *zone, struct err *e)
{
    return filter_remove(settings, zone, e) < 0 ? -1 : attachment_remove(settings, zone, e);
}

static Hedge__Net__Added *add(const struct settings *settings, const Hedge__Net__Request *request, int client,
                              struct err *e)
{
    scoped_message Hedge__Net__Added *added =
        filter_remove(settings, request->zone, e) < 0
            ? NULL
            : attachment_add(settings, request->zone, request->add, request->kept, client, e);
    if (!added || filter_create(settings, request, added, e) == 0)
        return pointer_take(added);
    struct err later;
    if (remove_network(settings, request->zone, &later) < 0)
        log_warning("zone %s: %s", request->zone, later.text);
    return NULL;
}

/* The interface is down until its filter is on it. */
static int join(const struct settings *settings, const Hedge__Net__Request *request, int client,
                struct err *e)
{
    const char *zone = request->zone, *name = request->join;
    int timeout_ms = (int)settings->zones.start_timeout;
    scoped_message Hedge__Net__Filter *filter = filter_record_read(settings, zone, e);
    if (!filter || join_fetch(zone, name, filter->index, timeout_ms, client, e) < 0 ||
        filter_attach(settings, filter, e) < 0 || join_connect(zone, name, timeout_ms, client, e) < 0)
        return -1;
    return request->kept ? kept_address_take_up(zone, request->kept, e) : 0;
}

static int change_zone(const struct settings *settings, const Hedge__Net__Request *request, int client,
                       Hedge__Net__Added **added, struct err *e)
{
    scoped_fd int lock = lock_zone(settings, request->zone, e);
    if (lock < 0)
        return -1;
    switch (request->kind_case) {
    case NET_REQUEST(ADD):
        return (*added = add(settings, request, client, e)) ? 0 : -1;
    case NET_REQUEST(JOIN):
        return join(settings, request, client, e);
    case NET_REQUEST(RULES):
        /* Its client may have sent newer ones since, which must not be overtaken. */
        if (socket_check_wanted(client, e) < 0)
            return -1;
        return *request->name ? filter_note_dialler(settings, request, e)
                              : filter_change(settings, request->zone, request->rules, e);
    case NET_REQUEST(STAND_IN):
        /* The zone may have woken and been joined since. */
        return socket_check_wanted(client, e) < 0 ? -1 : stand_in_begin(request->zone, e);
    case NET_REQUEST(REMOVE):
        return request->remove->lends_address && attachment_lend_address(settings, request->zone, e) < 0
                   ? -1
                   : remove_network(settings, request->zone, e);
    case NET_REQUEST(RELEASE):
        return attachment_release_address(settings, request->zone, e);
    default:
        return err_set(e, ENOSYS, "zone-net does not know this request");
    }
}

static int await_silence(const struct settings *settings, const Hedge__Net__Request *request, int client,
                         struct err *e)
{
    int result = stand_in_await_silence(settings, request, client, e);
    if (result < 0 && e->code != ECANCELED && e->code != EBUSY)
        log_warning("zone %.36s cannot fall asleep: %s", request->zone, e->text);
    return result;
}

static int stand_in(const struct settings *settings, const Hedge__Net__Request *request, int client,
                    Hedge__Net__Answer *answer, struct err *e)
{
    int result = stand_in_await_packet(settings, request, client, &answer->probe, e);
    answer->kind_case = answer->probe ? NET_ANSWER(PROBE) : NET_ANSWER(_NOT_SET);
    return result;
}

static int describe_address(const struct settings *settings, const char *zone, Hedge__Net__Answer *answer,
                            struct err *e)
{
    scoped_message Hedge__Net__Filter *filter = filter_record_read(settings, zone, e);
    if (!filter || attachment_describe_address(settings, filter, &answer->address, e) < 0)
        return -1;
    answer->kind_case = answer->address ? NET_ANSWER(ADDRESS) : NET_ANSWER(_NOT_SET);
    return 0;
}

/* An answer that is left unset means `done`. */
static int perform(const struct settings *settings, const Hedge__Net__Request *request, struct framed *client,
                   Hedge__Net__Answer *answer, struct err *e)
{
    if (request->kind_case == NET_REQUEST(GET_ADDRESS))
        return describe_address(settings, request->zone, answer, e);
    if (request->kind_case == NET_REQUEST(GET_FLOWS)) {
        answer->kind_case = NET_ANSWER(DATA);
        return flows_pack(settings, request->zone, &answer->data, e);
    }
    /* Not under the zone's lock, which a join holds until the zone runs. */
    if (request->kind_case == NET_REQUEST(PUT_FLOWS))
        return flows_unpack(settings, request->zone, request->put_flows, e);
    if (request->kind_case == NET_REQUEST(STATUS)) {
        json_auto_t *plugins = configuration_load(settings, e);
        return plugins ? 0 : -1;
    }
    if (request->kind_case == NET_REQUEST(FLOWS))
        return flows_list(request->flows->zone, client, e);
    if (request->kind_case == NET_REQUEST(DRIVER))
        return drivers_serve(settings, request->driver, client->fd, e);
    if (request->kind_case == NET_REQUEST(CAPTURE))
        return capture_serve(settings, request->zone, client, e);
    if (request->kind_case == NET_REQUEST(SILENCE_MS))
        return await_silence(settings, request, client->fd, e);
    int result = change_zone(settings, request, client->fd, &answer->added, e);
    answer->kind_case = answer->added ? NET_ANSWER(ADDED) : NET_ANSWER(_NOT_SET);
    if (request->kind_case == NET_REQUEST(STAND_IN) && result == 0)
        return stand_in(settings, request, client->fd, answer, e);
    if (result < 0 && e->code != ECANCELED)
        log_warning("zone %.36s: %s", request->zone, e->text);
    return result;
}

bool request_is_quick(const Hedge__Net__Request *request)
{
    return request->kind_case == NET_REQUEST(STATUS) || request->kind_case == NET_REQUEST(TRAFFIC) ||
           request->kind_case == NET_REQUEST(REPORT) ||
           /* A zone stands still for these. */
           request->kind_case == NET_REQUEST(GET_FLOWS) || request->kind_case == NET_REQUEST(PUT_FLOWS);
}

void request_serve(const struct settings *settings, const Hedge__Net__Request *request, struct framed *client)
{
    struct err e;
    Hedge__Net__Failure failure = HEDGE__NET__FAILURE__INIT;
    scoped_message Hedge__Net__Answer *answer = message_copy(&(Hedge__Net__Answer)HEDGE__NET__ANSWER__INIT);
    if (request->kind_case == NET_REQUEST(TRAFFIC)) {
        scoped_message Hedge__Net__TrafficList *traffic = flows_measure_traffic(settings);
        framed_send_wait(client, net_answer(TRAFFIC, .traffic = traffic), QUICK_WAIT_MS, &e);
    } else if (request->kind_case == NET_REQUEST(REPORT)) {
        Hedge__V1__DaemonReport report = service_report();
        framed_send_wait(client, net_answer(REPORT, .report = &report), QUICK_WAIT_MS, &e);
    } else if (perform(settings, request, client, answer, &e) < 0) {
        failure.code = e.code;
        failure.text = text_make_printable(e.text);
        framed_send_wait(client, net_answer(FAILURE, .failure = &failure), CLIENT_WAIT_MS, &e);
    } else if (answer->kind_case != NET_ANSWER(_NOT_SET)) {
        framed_send_wait(client, answer, CLIENT_WAIT_MS, &e);
    } else {
        framed_send_wait(client, net_answer(DONE, .done = &(Hedge__Net__Empty)HEDGE__NET__EMPTY__INIT),
                         CLIENT_WAIT_MS, &e);
    }
}

static void sweep_attachment(const struct settings *settings, const char *zone)
{
    struct err e;
    if (!namespace_exists(zone) && remove_network(settings, zone, &e) < 0)
        log_warning("zone %s, which has gone: %s", zone, e.text);
}

/* The sweep outlives a restart, and must not put its old settings over those of the next. */
static pid_t sweeps_parent;

static void sweep_filter(const struct settings *settings, const char *zone)
{
    struct err e;
    if (getppid() == sweeps_parent && filter_refresh(settings, zone, &e) < 0)
        log_error("bring the filter of zone %s up to date: %s", zone, e.text);
}

static void sweep_records(const struct settings *settings, const char *path,
                          void (*sweep)(const struct settings *settings, const char *zone))
{
    DIR *records = opendir(path);
    if (!records)
        return;
    for (const struct dirent *entry; (entry = readdir(records));) {
        struct uuid_text zone;
        snprintf(zone.text, sizeof zone.text, "%s", entry->d_name);
        struct err e;
        scoped_fd int lock = lock_zone(settings, zone.text, &e);
        if (lock >= 0 && text_equal(zone.text, entry->d_name))
            sweep(settings, zone.text);
        else if (lock >= 0)
            unlinkat(dirfd(records), entry->d_name, 0); /* a record that was still being written */
    }
    closedir(records);
}

void request_sweep(const struct settings *settings)
{
    scoped_free char *attachments = xasprintf("%s/" ZONE_NET_RECORDS, settings->state_directory),
                     *filters = filter_record_path(settings, "");
    sweeps_parent = getppid();
    sweep_records(settings, attachments, sweep_attachment);
    sweep_records(settings, filters, sweep_filter);
}
