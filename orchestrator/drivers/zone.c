#include "orchestrator/drivers/zone.h"

#include <stdio.h>

#include "lib/command.h"
#include "lib/gpu-share.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/pci-address.h"
#include "lib/text.h"
#include "network/zone-net.h"
#include "orchestrator/daemons.h"

#define WISH(name) HEDGE__NET__DRIVER__WISH_##name

static int tell_zone_net(const struct settings *settings, const char *driver, Hedge__Net__Driver *request,
                         struct err *e)
{
    request->name = (char *)driver;
    scoped_message Hedge__Net__Answer *answer = daemon_ask_zone_net(
        settings, net_request(DRIVER, .driver = request), daemon_patience_ms(settings), e);
    if (answer && answer->kind_case == NET_ANSWER(FAILURE))
        return err_set(e, EIO, "%s", answer->failure->text);
    return answer ? 0 : err_set(e, ENOTCONN, "zone-net does not answer");
}

static int wish(const struct settings *settings, const char *driver, Hedge__Net__Driver__WishCase what,
                struct err *e)
{
    Hedge__Net__Empty empty = HEDGE__NET__EMPTY__INIT;
    Hedge__Net__Driver request = HEDGE__NET__DRIVER__INIT;
    request.wish_case = what, request.hold = &empty;
    return tell_zone_net(settings, driver, &request, e);
}

/* Leaves `zone` NULL if there is none. */
static int find(const struct settings *settings, const char *driver, Hedge__V1__Zone **zone, struct err *e)
{
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    scoped_message Hedge__V1__ZoneList *list =
        daemon_ask_zoned(settings, "List", &empty, daemon_patience_ms(settings), e);
    for (size_t i = 0; list && i < list->n_zones; i++)
        if (list->zones[i]->is_driver &&
            text_equal(text_after(list->zones[i]->name, DRIVER_ZONE_PREFIX) ?: "", driver))
            *zone = message_copy(list->zones[i]);
    return list ? 0 : err_set(e, ENOTCONN, "zoned does not answer");
}

static int discard(const struct settings *settings, const char *driver, const Hedge__V1__Zone *zone,
                   struct err *e)
{
    if (wish(settings, driver, WISH(HOLD), e) < 0)
        return -1;
    return zone ? daemon_remove_zone(settings, zone->id, e) : 0;
}

int driver_zone_remove(const struct settings *settings, const char *driver, struct err *e)
{
    scoped_message Hedge__V1__Zone *zone = NULL;
    return find(settings, driver, &zone, e) < 0 ? -1 : discard(settings, driver, zone, e);
}

int driver_zone_retire(const struct settings *settings, const char *driver, struct err *e)
{
    return driver_zone_remove(settings, driver, e) < 0 ? -1 : wish(settings, driver, WISH(RETIRE), e);
}

static const Hedge__V1__Container *container_of(const Hedge__V1__Zone *zone)
{
    return zone->n_containers ? zone->containers[0] : NULL;
}

/* What zone-driver is told. The first is its kind. */
struct arguments {
    size_t count;
    ProtobufCBinaryData words[4 + DRIVER_FILES_MAX];
    char numbers[3][24];
};

static void list_arguments(const struct driver_settings *driver, struct arguments *list)
{
    list->count = 0;
    list->words[list->count++] = message_bytes(driver_kind_name(driver));
    const uint64_t numbers[] = {driver->shares, driver->quota, driver_server_memory(driver)};
    for (size_t i = 0; driver->shares && i < COUNT_OF(numbers); i++) {
        snprintf(list->numbers[i], sizeof list->numbers[i], "%ju", (uintmax_t)numbers[i]);
        list->words[list->count++] = message_bytes(list->numbers[i]);
    }
    for (char **file = driver->files; file && *file; file++)
        list->words[list->count++] = message_bytes(*file);
}

/* Whether it was started with the first `count` of them, after its program's name. */
static bool has_arguments(const Hedge__V1__Container *container, const struct arguments *list, size_t count)
{
    const Hedge__V1__Process *process = container->process;
    bool is_same = process && process->n_args > count;
    for (size_t i = 0; is_same && i < count; i++)
        is_same = process->args[i + 1].len == list->words[i].len &&
                  memcmp(process->args[i + 1].data, list->words[i].data, list->words[i].len) == 0;
    return is_same;
}

static bool has_ended(const Hedge__V1__Zone *zone)
{
    return zone->state >= HEDGE__V1__ZONE__STATE__STOPPING || !container_of(zone) ||
           container_of(zone)->state != HEDGE__V1__CONTAINER__STATE__RUNNING;
}

static bool is_as_declared(const Hedge__V1__Zone *zone, const struct driver_settings *driver,
                           const struct arguments *arguments)
{
    const Hedge__V1__Container *container = container_of(zone);
    struct pci_address device;
    return container && pci_address_parse(driver->device, &device, &(struct err){0}) == 0 &&
           zone->n_devices == 1 && text_equal(zone->devices[0], device.text) &&
           has_arguments(container, arguments, arguments->count) &&
           container->process->n_args == arguments->count + 1 &&
           text_equal(container->image, driver_image(driver)) && text_equal(zone->kernel, driver->kernel) &&
           zone->memory_bytes == driver_zone_memory(driver) && zone->cpu_millis == driver->cpus * 1000;
}

static int run(const struct settings *settings, const struct driver_settings *driver,
               struct arguments *arguments, struct err *e)
{
    /* That unit loads the module, if a storage driver is declared. */
    if (driver_kind(driver) == DRIVER_OF_STORAGE && access("/sys/module/nbd", F_OK) < 0 &&
        command_run(command_of("systemctl", "restart", "hedge-prepare"), e) < 0)
        return -1;
    scoped_free char *name = xasprintf(DRIVER_ZONE_PREFIX "%s", driver->name);
    Hedge__V1__Process process = HEDGE__V1__PROCESS__INIT;
    process.args = arguments->words, process.n_args = arguments->count;
    Hedge__V1__RunRequest request = HEDGE__V1__RUN_REQUEST__INIT;
    request.name = name, request.image = (char *)driver_image(driver), request.process = &process;
    /* Its image may be any that has a copy of that directory. */
    if ((request.serves_gpu = request.replace_entrypoint = driver_kind(driver) == DRIVER_OF_GPU))
        request.entrypoint = message_bytes(GPU_SERVER_HOME "/bin/zone-driver"), process.user = "0";
    request.kernel = driver->kernel, request.mode = "pv";
    request.memory_bytes = driver_zone_memory(driver), request.cpu_millis = (uint32_t)driver->cpus * 1000;
    request.devices = &(char *){driver->device}, request.n_devices = 1;
    request.privileged = request.detach = request.is_driver = true;
    Hedge__V1__Input input = HEDGE__V1__INPUT__INIT;
    input.kind_case = HEDGE__V1__INPUT__KIND_RUN, input.run = &request;
    scoped_message Hedge__V1__Output *output =
        daemon_ask_zoned(settings, "Run", &input, daemon_patience_ms(settings), e);
    if (output && output->kind_case == HEDGE__V1__OUTPUT__KIND_MISSING_IMAGE)
        return err_set(e, ENOENT, "the image %s is missing; import it", output->missing_image);
    return output ? 0 : -1;
}

Hedge__V1__Zone *driver_zone_provide(const struct settings *settings, const struct driver_settings *driver,
                                     bool *is_new, struct err *e)
{
    scoped_message Hedge__V1__Zone *old = NULL;
    if (find(settings, driver->name, &old, e) < 0)
        return NULL;
    struct arguments arguments;
    list_arguments(driver, &arguments);
    if (old && !has_ended(old) && is_as_declared(old, driver, &arguments))
        return pointer_take(old);
    if (old && *old->reason)
        log_warning("driver %s: %s", driver->name, text_make_printable(old->reason));
    const Hedge__V1__Container *container = old ? container_of(old) : NULL;
    bool is_other_kind = container && !has_arguments(container, &arguments, 1);
    Hedge__V1__Zone *zone = NULL;
    if (discard(settings, driver->name, old, e) < 0 ||
        (is_other_kind && wish(settings, driver->name, WISH(RETIRE), e) < 0) ||
        run(settings, driver, &arguments, e) < 0 || find(settings, driver->name, &zone, e) < 0)
        return NULL;
    *is_new = true;
    if (!zone)
        err_record(e, ESRCH, "its zone was removed");
    return zone;
}

int driver_zone_take_up(const struct settings *settings, const struct driver_settings *driver,
                        const Hedge__V1__Zone *zone, struct offer *offer, struct err *e)
{
    /* zoned finds that zone by itself. */
    if (driver_kind(driver) == DRIVER_OF_GPU)
        return 0;
    Hedge__Net__DriverDisk disk = HEDGE__NET__DRIVER_DISK__INIT;
    disk.number = offer->number, disk.id = offer->id;
    disk.size = offer->size, disk.block_size = (uint32_t)offer->block_size;
    Hedge__Net__Driver request = HEDGE__NET__DRIVER__INIT;
    request.domain = zone->domain;
    if (driver_kind(driver) == DRIVER_OF_NETWORK)
        request.wish_case = WISH(CARD), request.card = (ProtobufCBinaryData){sizeof offer->mac, offer->mac};
    else
        request.wish_case = WISH(DISK), request.disk = &disk;
    return tell_zone_net(settings, driver->name, &request, e);
}
