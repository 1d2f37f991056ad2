#include "tools/zonectl/verb.h"

static int remove_one(char *reference, struct err *e)
{
    Hedge__V1__RemoveImageRequest request = HEDGE__V1__REMOVE_IMAGE_REQUEST__INIT;
    request.reference = reference;
    scoped_message Hedge__V1__RemovedImage *removed = api_call(IMAGES, "Remove", &request, e);
    if (!removed)
        return -1;
    for (size_t i = 0; i < removed->n_names; i++)
        say_line("Untagged: %s", removed->names[i]);
    if (*removed->id)
        say_line("Deleted: %s", removed->id);
    return 0;
}

static int remove_all(char **operands, struct err *e)
{
    return for_each_operand(operands, remove_one, e);
}

const struct verb image_rm_verb = {
    .name = "image rm",
    .aliases = {"rmi", "image remove"},
    .summary = "Remove images, by name or id",
    .syntax = {.docker_only = "-f --force --no-prune",
               .operands = "IMAGE...",
               .least = 1,
               .most = ANY_NUMBER},
    .run = remove_all,
};
