#include <ctype.h>

#include "cri/plan/internal.h"

enum { NAME_PART_MAX = 54, DEFAULT_PERIOD_US = 100000 };

int plan_refuse(struct err *e, const char *feature, const char *why)
{
    return err_set(e, ENOTSUP, "a pod in a zone cannot have %.300s: %s", feature, why);
}

char *plan_name(struct pool *pool, const char *text, const char *id)
{
    char *name = pool_keep(pool, xasprintf("%.*s.%.8s", NAME_PART_MAX, text, id));
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == name || (*at != '-' && *at != '.')))
            *at = at == name ? 'x' : '_';
    return name;
}

int plan_check_namespaces(const Runtime__V1__NamespaceOption *namespaces, struct err *e)
{
    static const char why[] = "it has a kernel of its own, and shares no namespace with the node";
    if (!namespaces)
        return 0;
    if (namespaces->network == RUNTIME__V1__NAMESPACE_MODE__NODE)
        return plan_refuse(e, "hostNetwork", why);
    if (namespaces->pid == RUNTIME__V1__NAMESPACE_MODE__NODE)
        return plan_refuse(e, "hostPID", why);
    if (namespaces->ipc == RUNTIME__V1__NAMESPACE_MODE__NODE)
        return plan_refuse(e, "hostIPC", why);
    if (namespaces->userns_options && namespaces->userns_options->mode != RUNTIME__V1__NAMESPACE_MODE__NODE)
        return plan_refuse(e, "hostUsers: false", "user namespaces are not supported yet");
    return 0;
}

int plan_check_selinux(const Runtime__V1__SELinuxOption *options, struct err *e)
{
    if (options && (*options->user || *options->role || *options->type || *options->level))
        return plan_refuse(e, "seLinuxOptions", "the node's policy does not reach into its kernel");
    return 0;
}

uint64_t plan_memory_limit(const Runtime__V1__LinuxContainerResources *resources)
{
    return resources ? (uint64_t)MAX(resources->memory_limit_in_bytes, 0) : 0;
}

uint64_t plan_cpu_millis(const Runtime__V1__LinuxContainerResources *resources)
{
    if (!resources || resources->cpu_quota <= 0)
        return 0;
    uint64_t period = resources->cpu_period > 0 ? (uint64_t)resources->cpu_period : DEFAULT_PERIOD_US;
    return howmany(MIN((uint64_t)resources->cpu_quota, UINT32_MAX) * 1000, period);
}
