#include "tools/zonectl/image-pull.h"

#include "daemon/image/reference.h"
#include "tools/zonectl/credentials.h"
#include "tools/zonectl/progress.h"
#include "tools/zonectl/verb.h"

static bool quiet;

static const struct option_spec options[] = {
    FLAG_OPTION('q', "quiet", &quiet, "show no progress"),
    {0},
};

int image_pull(const char *name, bool announce, struct err *e)
{
    struct reference reference;
    scoped(credentials_free) struct credentials found = {0};
    if (reference_parse(name, &reference, e) < 0 || credentials_find(reference.host, &found, e) < 0)
        return -1;
    Hedge__V1__Credentials credentials = HEDGE__V1__CREDENTIALS__INIT;
    credentials.username = found.username ?: "";
    credentials.password = found.password ?: "";
    credentials.identity_token = found.identity_token ?: "";
    Hedge__V1__PullRequest request = HEDGE__V1__PULL_REQUEST__INIT;
    request.reference = (char *)name;
    request.credentials = found.username || found.identity_token ? &credentials : NULL;
    scoped_stream struct rpc_stream *stream = api_open(IMAGES, "Pull", &request, false, e);
    scoped_message Hedge__V1__ImageProgress *result = stream ? progress_follow(stream, e) : NULL;
    if (result && announce)
        say_line("%s", reference_full(&reference).text);
    return result ? 0 : -1;
}

static int pull(char **operands, struct err *e)
{
    if (quiet)
        progress_silence();
    return image_pull(operands[0], true, e);
}

const struct verb image_pull_verb = {
    .name = "image pull",
    .aliases = {"pull"},
    .summary = "Fetch an image from a registry",
    .details = "Credentials come from Docker's config.json, in $DOCKER_CONFIG or ~/.docker.",
    .syntax = {.options = options,
               .docker_only = "-a --all-tags --platform",
               .operands = "IMAGE",
               .least = 1,
               .most = 1},
    .run = pull,
};
