#include <string.h>

#include "lib/units.h"
#include "tools/zonectl/verb.h"

#define PINNING(name) HEDGE__V1__RESIZE_REQUEST__PINNING_##name

static Hedge__V1__ResizeRequest request = HEDGE__V1__RESIZE_REQUEST__INIT;
static bool unpin;

static int option_pin(const char *text, void *target, struct err *e)
{
    Hedge__V1__ResizeRequest *resize = target;
    if (strpbrk(text, ",-")) {
        resize->pinning_case = PINNING(PIN_CPUS);
        resize->pin_cpus = (char *)text;
        return 0;
    }
    uint64_t count = 0;
    if (number_parse(text, 1, UINT16_MAX, &count, e) < 0)
        return err_set(e, EINVAL, "\"%s\" is neither a count of CPUs, such as 2, nor a list, such as 2-3,8",
                       text);
    resize->pinning_case = PINNING(PIN_COUNT);
    resize->pin_count = (uint32_t)count;
    return 0;
}

static const struct option_spec options[] = {
    {'m', "memory", "SIZE", option_size, &request.memory_bytes, "the memory limit, such as 512m"},
    {0, "cpus", "NUMBER", option_cpus, &request.cpu_millis, "the CPU limit, such as 1.5"},
    {0, "pin", "N|LIST", option_pin, &request, "give it N CPUs of its own, or these: 2-3,8 or, for one, 2-2"},
    FLAG_OPTION(0, "unpin", &unpin, "give those back"),
    {0},
};

static int update_container(char *target, struct err *e)
{
    if (request.pinning_case)
        return err_set(e, EINVAL, "%s is a container, and only a whole zone can be pinned", target);
    Hedge__V1__UpdateRequest update = HEDGE__V1__UPDATE_REQUEST__INIT;
    update.target = target;
    update.memory_bytes = request.memory_bytes;
    update.cpu_millis = request.cpu_millis;
    scoped_message void *answer = api_call(ZONES, "Update", &update, e);
    return answer ? 0 : -1;
}

static int update_zone(char *target, struct err *e)
{
    request.zone = target;
    scoped_message void *answer = api_call(ZONES, "Resize", &request, e);
    return answer ? 0 : -1;
}

static int update_one(char *target, struct err *e)
{
    if ((strchr(target, '/') ? update_container : update_zone)(target, e) < 0)
        return -1;
    say_line("%s", target);
    return 0;
}

static int update(char **operands, struct err *e)
{
    static Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    if (unpin && request.pinning_case)
        return err_set(e, EINVAL, "--pin cannot go with --unpin");
    if (unpin) {
        request.pinning_case = PINNING(UNPIN);
        request.unpin = &empty;
    }
    if (!request.memory_bytes && !request.cpu_millis && !request.pinning_case)
        return err_set(e, EINVAL, "nothing to change: give --memory, --cpus, --pin or --unpin");
    return for_each_operand(operands, update_one, e);
}

const struct verb update_verb = {
    .name = "update",
    .summary = "Change the limits or the pinning of running zones",
    .details =
        "ZONE/CONTAINER changes that container's limits within its zone. A limit below what is in use\n"
        "kills processes.",
    .syntax = {.options = options,
               .docker_only =
                   "-c --cpu-shares --cpu-period --cpu-quota --cpuset-cpus --cpuset-mems --memory-swap "
                   "--memory-reservation --blkio-weight --pids-limit --restart",
               .operands = "NAME...",
               .least = 1,
               .most = ANY_NUMBER},
    .run = update,
};
