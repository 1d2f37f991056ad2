#include <ctype.h>

#include "cri/plan/internal.h"

enum { NAME_PART_MAX = 54 };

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
    if (namespaces->network != RUNTIME__V1__NAMESPACE_MODE__POD)
        return plan_refuse(e, "a network for each container", "its containers share one");
    if ((unsigned)namespaces->pid > RUNTIME__V1__NAMESPACE_MODE__TARGET ||
        (unsigned)namespaces->ipc > RUNTIME__V1__NAMESPACE_MODE__TARGET)
        return err_set(e, EINVAL, "the mode of the pid or ipc namespace is unknown");
    return 0;
}

int plan_check_not_windows(const ProtobufCMessage *config, uint32_t number, struct err *e)
{
    for (size_t i = 0; i < config->n_unknown_fields; i++)
        if (config->unknown_fields[i].tag == number)
            return plan_refuse(e, "settings for Windows", "it runs Linux");
    return 0;
}

int plan_check_selinux(const Runtime__V1__SELinuxOption *options, struct err *e)
{
    if (options && (*options->user || *options->role || *options->type || *options->level))
        return plan_refuse(e, "seLinuxOptions", "the node's policy does not reach into its kernel");
    return 0;
}
