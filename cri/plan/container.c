/* A container's process, and what the other files plan for it. */
#include "cri/plan/internal.h"
#include "lib/message.h"
#include "lib/signals.h"
#include "lib/text.h"

enum { WINDOWS_FIELD = 16 };

/* The CRI numbers signals in the order of their names, and spells RTMIN+1 as RTMINPLUS1. */
static int choose_stop_signal(Runtime__V1__Signal wanted, Hedge__V1__RunRequest *run, struct err *e)
{
    if (wanted == RUNTIME__V1__SIGNAL__RUNTIME_DEFAULT)
        return 0;
    const ProtobufCEnumValue *value =
        protobuf_c_enum_descriptor_get_value(&runtime__v1__signal__descriptor, wanted);
    if (!value)
        return err_set(e, EINVAL, "the stop signal %d is unknown", wanted);
    const char *above = text_after(value->name, "SIGRTMINPLUS"),
               *below = text_after(value->name, "SIGRTMAXMINUS");
    scoped_free char *name = above   ? xasprintf("RTMIN+%s", above)
                             : below ? xasprintf("RTMAX-%s", below)
                                     : xstrdup(value->name);
    int number = 0;
    if (signal_parse(name, &number, e) < 0)
        return -1;
    run->stop_signal = (uint32_t)number;
    return 0;
}

static Hedge__V1__Process *process_for(struct pool *pool, const Runtime__V1__ContainerConfig *config)
{
    Hedge__V1__Process *process = hedge_new(pool, process);
    for (size_t i = 0; i < config->n_command; i++)
        pool_append(pool, process, args, message_bytes(config->command[i]));
    for (size_t i = 0; i < config->n_args; i++)
        pool_append(pool, process, args, message_bytes(config->args[i]));
    for (size_t i = 0; i < config->n_envs; i++) {
        char *assignment = pool_keep(pool, xasprintf("%s=%s", config->envs[i]->key, config->envs[i]->value));
        pool_append(pool, process, env, message_bytes(assignment));
    }
    process->directory = config->working_dir;
    process->terminal = config->tty;
    process->open_input = config->stdin;
    return process;
}

static int fill_run(struct pool *pool, const struct plan_site *site,
                    const Runtime__V1__ContainerConfig *config, Hedge__V1__RunRequest *run, struct err *e)
{
    if (plan_check_not_windows(&config->base, WINDOWS_FIELD, e) < 0 || plan_check_users(site, config, e) < 0)
        return -1;
    if (config->n_cdi_devices)
        return plan_refuse(e, "CDI devices", "their drivers are in the node's kernel");
    run->zone = (char *)site->zone_id;
    run->detach = run->keep_unread_output = true;
    run->replace_entrypoint = config->n_command > 0;
    run->process = process_for(pool, config);
    for (size_t i = 0; i < config->n_mounts + config->n_devices; i++) {
        Hedge__V1__Mount *mount = i < config->n_mounts
                                      ? plan_mount(pool, site, config->mounts[i], e)
                                      : plan_device(pool, site, config->devices[i - config->n_mounts], e);
        if (!mount)
            return -1;
        pool_append(pool, run, mounts, mount);
    }
    const Runtime__V1__LinuxContainerConfig *linux = config->linux ?: cri_new(pool, linux_container_config);
    if (plan_security(pool, linux->security_context, run, e) < 0 ||
        plan_gpu_files(pool, site, config, run->confinement, e) < 0 ||
        plan_add_limits(pool, site, linux->resources, run, e) < 0)
        return -1;
    return choose_stop_signal(config->stop_signal, run, e);
}

Hedge__V1__RunRequest *plan_container(struct pool *pool, const struct plan_site *site, const char *id,
                                      const Runtime__V1__ContainerConfig *config, struct err *e)
{
    if (!config || !config->metadata || !*config->metadata->name || !config->image ||
        !*config->image->image) {
        err_record(e, EINVAL, "a container needs a name and an image");
        return NULL;
    }
    Hedge__V1__RunRequest *run = hedge_new(pool, run_request);
    run->name = plan_name(pool, config->metadata->name, id);
    return fill_run(pool, site, config, run, e) < 0 ? NULL : run;
}
