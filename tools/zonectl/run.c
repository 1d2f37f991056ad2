#include "lib/endpoint.h"
#include "lib/gpu-share.h"
#include "lib/pci-address.h"
#include "lib/text.h"
#include "lib/units.h"
#include "lib/zone-mode.h"
#include "tools/zonectl/image-pull.h"
#include "tools/zonectl/interrupts.h"
#include "tools/zonectl/mounts.h"
#include "tools/zonectl/ports.h"
#include "tools/zonectl/process.h"
#include "tools/zonectl/relay.h"
#include "tools/zonectl/rules.h"
#include "tools/zonectl/verb.h"

enum pull_policy { PULL_MISSING, PULL_NEVER, PULL_ALWAYS };
enum { PULLS_MAX = 2 }; /* the image and the kernel */

static Hedge__V1__RunRequest request = HEDGE__V1__RUN_REQUEST__INIT;
static Hedge__V1__Network network = HEDGE__V1__NETWORK__INIT;
static Hedge__V1__Dialling dialling = HEDGE__V1__DIALLING__INIT;
static Hedge__V1__Restart restart = HEDGE__V1__RESTART__INIT;
static struct given_policy given_policy = GIVEN_POLICY_INIT;
static struct {
    struct process_options process;
    const char *entrypoint, *network;
    bool detach, auto_remove, privileged;
    enum pull_policy pull;
} given;

static int option_pull(const char *text, void *target, struct err *e)
{
    static const char *const names[] = {
        [PULL_MISSING] = "missing", [PULL_NEVER] = "never", [PULL_ALWAYS] = "always"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_equal(text, names[i])) {
            *(enum pull_policy *)target = i;
            return 0;
        }
    return err_set(e, EINVAL, "\"%s\" is not missing, never or always", text);
}

static int option_restart(const char *text, void *target, struct err *e)
{
    static const char *const names[] = {"no", "always", "unless-stopped",
                                        "on-failure"}; /* in the API's order */
    Hedge__V1__Restart *chosen = target;
    const char *limit = text_after(text, "on-failure:");
    uint64_t most = 0;
    if (limit && number_parse(limit, 0, UINT32_MAX, &most, e) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_equal(limit ? "on-failure" : text, names[i])) {
            chosen->policy = (Hedge__V1__Restart__Policy)i;
            chosen->most = (uint32_t)most;
            return 0;
        }
    return err_set(e, EINVAL, "\"%s\" is not no, always, unless-stopped or on-failure[:COUNT]", text);
}

static int option_mode(const char *text, void *target, struct err *e)
{
    return zone_mode_parse(text, &(enum zone_mode){0}, e) < 0 ? -1 : option_text(text, target, e);
}

static int option_dial(const char *text, void *target, struct err *e)
{
    Hedge__V1__Dialling *list = target;
    list->endpoints = xreallocarray(list->endpoints, list->n_endpoints + 1, sizeof *list->endpoints);
    list->endpoints[list->n_endpoints++] = (char *)text;
    return endpoint_parse(text, &(struct endpoint){0}, e);
}

static int option_device(const char *text, void *target, struct err *e)
{
    Hedge__V1__RunRequest *run = target;
    if (*text == '/')
        return err_set(e, EINVAL, "this takes a PCI address; for a device file such as %.100s use -v", text);
    run->devices = xreallocarray(run->devices, run->n_devices + 1, sizeof *run->devices);
    run->devices[run->n_devices++] = (char *)text;
    return pci_address_parse(text, &(struct pci_address){0}, e);
}

static const struct option_spec options[] = {
    {0, "name", "NAME", option_text, &request.name, "name the zone, or with --zone the container"},
    FLAG_OPTION('d', "detach", &given.detach, "leave it running, and print its id"),
    FLAG_OPTION(0, "rm", &given.auto_remove, "remove it once it has stopped"),
    {0, "restart", "POLICY", option_restart, &restart,
     "no (the default), always, unless-stopped or on-failure[:COUNT]"},
    {0, "sleep-after", "DURATION", option_duration, &request.sleep_after_ms,
     "put it to sleep after this long without use"},
    PROCESS_OPTIONS(given.process),
    {0, "entrypoint", "PROGRAM", option_text, &given.entrypoint,
     "replace the image's entry point and command"},
    {'m', "memory", "SIZE", option_size, &request.memory_bytes, "the zone's memory limit, such as 512m"},
    {0, "memory-reservation", "SIZE", option_size, &request.memory_request_bytes,
     "memory that it is sure to get, however short the node is"},
    {0, "cpus", "NUMBER", option_cpus, &request.cpu_millis, "the zone's CPU limit, such as 1.5"},
    {0, "kernel", "IMAGE", option_text, &request.kernel, "boot the zone with this kernel image"},
    {0, "mode", "MODE", option_mode, &request.mode,
     "pv, pvh with hardware virtualisation, or auto ($HEDGE_MODE)"},
    {0, "network", "KIND", option_text, &given.network,
     "default, or none for only loopback ($HEDGE_NETWORK)"},
    {0, "net", "KIND", option_text, &given.network, NULL},
    {'p', "publish", "[IP:]PORT:PORT[/udp]", option_publish, &network,
     "lead a port of the node to one of the zone"},
    {0, "dial", "NAME:PORT[=TARGET]", option_dial, &dialling,
     "no network, but this leads to HOST:PORT or unix:/PATH"},
    POLICY_OPTIONS(given_policy),
    {'v', "volume", "PATH:PATH[:ro]", option_volume, &request,
     "share a file or directory of the node with it"},
    {0, "device", "PCI-ADDRESS", option_device, &request,
     "give it one of \"zonectl device ls\"; needs --kernel"},
    {0, "gpu-share", "DRIVER", option_text, &request.gpu_share,
     "give it a share of that driver's GPU, for OpenCL"},
    FLAG_OPTION(0, "privileged", &given.privileged, "give it full power over its zone (never over the node)"),
    {0, "zone", "ZONE", option_text, &request.zone,
     "join a running zone; --memory and --cpus are then limits in it"},
    {0, "pull", "WHEN", option_pull, &given.pull, "missing (the default), never or always"},
    {0},
};

static int pull_missing(const char *image, int pulls_so_far, struct err *e)
{
    if (given.pull == PULL_NEVER)
        return err_set(e, ENOENT, "no such image: %s (and --pull is never)", image);
    if (pulls_so_far == PULLS_MAX)
        return err_set(e, ENOENT, "image %s is still missing after it was pulled", image);
    complain("image %s is not on the node; pulling it", image);
    return image_pull(image, false, e);
}

static int follow(struct rpc_stream *stream, const Hedge__V1__Started *started, struct err *e)
{
    bool joined = *request.zone;
    char *name = joined ? xasprintf("%s/%s", started->zone_name, started->container) : started->zone_name;
    if (given.detach) {
        say_line("%s", joined ? name : started->zone_id);
        return 0;
    }
    struct relay relay = {
        .name = name,
        .target = xasprintf("%s/%s", started->zone_id, started->container),
        .terminal = given.process.terminal,
        .input = given.process.interactive,
        .close_input = true,
    };
    return relay_run(&relay, stream, e);
}

static int start(struct err *e)
{
    Hedge__V1__Input input = HEDGE__V1__INPUT__INIT;
    input.kind_case = HEDGE__V1__INPUT__KIND_RUN;
    input.run = &request;
    for (int pulls = 0;; pulls++) {
        scoped_stream struct rpc_stream *stream = api_open(ZONES, "Run", &input, true, e);
        scoped_message Hedge__V1__Output *first = NULL;
        if (!stream || rpc_stream_receive(stream, &first, e) < 0)
            return -1;
        int kind = first ? first->kind_case : HEDGE__V1__OUTPUT__KIND__NOT_SET;
        if (kind == HEDGE__V1__OUTPUT__KIND_STARTED)
            return follow(pointer_take(stream), first->started, e);
        if (kind == HEDGE__V1__OUTPUT__KIND_EXIT)
            return relay_report_exit(first->exit);
        if (kind != HEDGE__V1__OUTPUT__KIND_MISSING_IMAGE)
            return err_set(e, EPROTO, "zoned did not say whether the container started");
        if (pull_missing(first->missing_image, pulls, e) < 0)
            return -1;
    }
}

static int choose_network(struct err *e)
{
    static Hedge__V1__Policy policy;
    policy = policy_changed(NULL, &given_policy);
    network.policy = policy_is_given(&given_policy) ? &policy : NULL;
    if (*request.zone)
        return given.network || network.n_ports || network.policy || dialling.n_endpoints
                   ? err_set(
                         e, EINVAL,
                         "--network, -p, --dial and rules cannot go with --zone, whose network is already set up")
                   : 0;
    if (dialling.n_endpoints) {
        dialling.policy = network.policy;
        request.dialling = &dialling;
        return network.n_ports || (given.network && !text_equal(given.network, "none"))
                   ? err_set(e, EINVAL, "--dial is for a zone without a network, and cannot go with %s",
                             network.n_ports ? "-p" : "--network")
                   : 0;
    }
    const char *kind = given.network ?: getenv("HEDGE_NETWORK") ?: "";
    const char *source = given.network ? "--network" : "HEDGE_NETWORK";
    if (!*kind || text_equal(kind, "default") || text_equal(kind, "bridge"))
        request.network = &network;
    else if (text_equal(kind, "host"))
        return err_set(e, EINVAL, "%s: a zone has its own kernel, and cannot share the host network", source);
    else if (!text_equal(kind, "none"))
        return err_set(e, EINVAL, "%s: \"%s\" is not default or none", source, kind);
    else if (network.n_ports || network.policy)
        return err_set(e, EINVAL, "%s needs a network, and %s is none", network.n_ports ? "-p" : "a policy",
                       source);
    return 0;
}

/* These come first, so that the user's own replace them. */
static void lead_to_gpu(Hedge__V1__Process *process)
{
    static const char *const variables[] = {GPU_CLIENT_ENVIRONMENT};
    ProtobufCBinaryData *all = xcalloc(COUNT_OF(variables) + process->n_env, sizeof *all);
    for (size_t i = 0; i < COUNT_OF(variables) + process->n_env; i++)
        all[i] =
            i < COUNT_OF(variables) ? message_bytes(variables[i]) : process->env[i - COUNT_OF(variables)];
    process->env = all, process->n_env += COUNT_OF(variables);
}

static int run(char **operands, struct err *e)
{
    if (!given.detach && relay_check_input(given.process.terminal, given.process.interactive, e) < 0)
        return -1;
    if (choose_network(e) < 0)
        return -1;
    if (!*request.mode && !*request.zone)
        request.mode = getenv("HEDGE_MODE") ?: "";
    request.image = operands[0];
    request.process = process_describe(&given.process, operands + 1);
    if (*request.gpu_share)
        lead_to_gpu(request.process);
    request.replace_entrypoint = given.entrypoint != NULL;
    request.entrypoint = message_bytes(given.entrypoint ?: "");
    request.privileged = given.privileged;
    request.detach = given.detach;
    request.auto_remove = given.auto_remove;
    request.restart = &restart;
    interrupts_catch();
    if (given.pull == PULL_ALWAYS && image_pull(request.image, false, e) < 0)
        return -1;
    return start(e);
}

const struct verb run_verb = {
    .name = "run",
    .summary = "Run a container in a new zone",
    .details =
        "Options end at IMAGE. With -it, Ctrl-P Ctrl-Q detaches. The exit code is the command's, or 125 if\n"
        "zonectl failed, 126 if the command could not be run, and 127 if it was not found.",
    .syntax = {.options = options,
               .docker_only =
                   "-P --publish-all --expose --volumes-from --mount --tmpfs "
                   "--dns --add-host --ip --link --hostname -l --label "
                   "--cap-add --cap-drop --security-opt --read-only --gpus --init --pid --ipc "
                   "--uts --userns --group-add --sysctl --ulimit --shm-size --memory-swap -c --cpu-shares "
                   "--cpuset-cpus --pids-limit --platform --runtime --stop-signal --stop-timeout "
                   "--log-driver --health-cmd --cidfile --sig-proxy --detach-keys -a --attach -q --quiet",
               .operands = "IMAGE [COMMAND [ARGUMENT...]]",
               .least = 1,
               .most = ANY_NUMBER,
               .takes_command = true},
    .passes_exit_code = true,
    .run = run,
};
