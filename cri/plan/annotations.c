/* The annotations with which a pod chooses its zone's kernel, mode, memory, network policy, sleep and origin.
 */
#include "cri/image/kernels.h"
#include "cri/plan/internal.h"
#include "lib/rule.h"
#include "lib/spelling.h"
#include "lib/text.h"
#include "lib/units.h"
#include "lib/zone-limits.h"
#include "lib/zone-mode.h"
#include "lib/zone-network.h"

#define SPACE " \t\r\n"
#define MEMORY_MIB_MAX (16 * MIB)

static char *trimmed(struct pool *pool, const char *text)
{
    text += strspn(text, SPACE);
    size_t length = strlen(text);
    while (length && strchr(SPACE, text[length - 1]))
        length--;
    return pool_keep(pool, xstrndup(text, length));
}

static int choose_kernel(const struct settings *settings, char *value, struct choices *choices, struct err *e)
{
    if (!*value)
        return err_set(e, EINVAL, "it names no image");
    if (choices->kernel && !text_equal(choices->kernel, value))
        return err_set(e, EINVAL, "another annotation names the kernel %.200s", choices->kernel);
    if (!kernel_is_allowed(settings, value))
        return err_set(e, EACCES,
                       "this node does not allow the kernel %.200s (kubernetes.kernels in hedge.yaml)",
                       value);
    choices->kernel = value;
    return 0;
}

static int choose_memory(const char *value, uint64_t limit, struct choices *choices, struct err *e)
{
    uint64_t bytes = 0;
    bool bare = !value[strspn(value, "0123456789.")];
    if ((bare ? number_parse(value, 1, MEMORY_MIB_MAX, &bytes, e) : size_parse(value, &bytes, e)) < 0 ||
        !bytes)
        return err_set(e, EINVAL,
                       "\"%.100s\" is neither a number of MiB, such as 600, nor a size, such as 1.5Gi",
                       value);
    bytes *= bare ? MIB : 1;
    if (choices->memory_bytes && choices->memory_bytes != bytes)
        return err_set(e, EINVAL, "another annotation asks for %s", size_format(choices->memory_bytes).text);
    if (limit && bytes > limit)
        return err_set(e, EINVAL, "%s exceeds the pod's memory limit of %s", size_format(bytes).text,
                       size_format(limit).text);
    choices->memory_bytes = bytes;
    return 0;
}

static int choose_rules(struct pool *pool, const char *value, bool incoming, Hedge__V1__Policy *policy,
                        struct err *e)
{
    char ***list = incoming ? &policy->ingress : &policy->egress;
    size_t *count = incoming ? &policy->n_ingress : &policy->n_egress;
    if (*count)
        return err_set(e, EINVAL, "another annotation has rules for the same direction");
    if (rules_split(value, list, count, e) < 0)
        return -1;
    for (size_t i = 0; i < *count; i++)
        pool_keep(pool, (*list)[i]);
    return rules_check(pool_keep(pool, *list), *count, incoming, e);
}

static int choose_packet_rate(const char *value, Hedge__V1__Policy *policy, struct err *e)
{
    uint64_t rate = 0;
    if (number_parse(value, 1, PACKET_RATE_MAX, &rate, e) < 0)
        return -1;
    policy->packets_per_second = (uint32_t)rate;
    return 0;
}

static int choose_sleep(const char *value, struct choices *choices, struct err *e)
{
    uint64_t milliseconds = 0;
    if (duration_parse(value, &milliseconds, e) < 0)
        return -1;
    if (milliseconds < SLEEP_AFTER_LEAST_MS || milliseconds > SLEEP_AFTER_MOST_MS)
        return err_set(e, EINVAL, "it can be from 5s to 168h");
    choices->sleep_after_ms = (uint32_t)milliseconds;
    return 0;
}

static int choose_old_pod(char *value, struct choices *choices, struct err *e)
{
    choices->old_pod = value;
    return pod_name_is_valid(value)
               ? 0
               : err_set(e, EINVAL, "\"%.100s\" is not the name of a pod in the same namespace", value);
}

static int refuse_unknown(const char *name, struct err *e)
{
    static const char *const known[] = {"kernel",      "memory",      "egress", "ingress",
                                        "packet-rate", "sleep-after", "mode",   "migrate-from"};
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        spelling_consider(&spelling, known[i]);
    return spelling.nearest
               ? err_set(e, EINVAL, "it is unknown; did you mean \"%s\"?", spelling.nearest)
               : err_set(e, EINVAL,
                         "it is unknown; a pod can choose \"kernel\", \"mode\", \"memory\", \"egress\", "
                         "\"ingress\", \"packet-rate\", \"sleep-after\" and \"migrate-from\"");
}

static int choose(struct pool *pool, const struct settings *settings, const char *key, const char *given,
                  uint64_t limit, struct choices *choices, struct err *e)
{
    if (text_equal(key, "kubernetes.io/egress-bandwidth"))
        return bandwidth_parse(given, &choices->policy->egress_bits_per_second, e);
    if (text_equal(key, "kubernetes.io/ingress-bandwidth"))
        return bandwidth_parse(given, &choices->policy->ingress_bits_per_second, e);
    if (strncasecmp(key, "hedge/", strlen("hedge/")) != 0 &&
        strncasecmp(key, "dev.edera/", strlen("dev.edera/")) != 0)
        return 0;
    const char *name = strchr(key, '/') + 1;
    char *value = trimmed(pool, given);
    if (strcasecmp(name, "kernel") == 0)
        return choose_kernel(settings, value, choices, e);
    if (strcasecmp(name, "mode") == 0)
        return zone_mode_parse(choices->mode = value, &(enum zone_mode){0}, e);
    if (strcasecmp(name, "memory") == 0)
        return choose_memory(value, limit, choices, e);
    if (strcasecmp(name, "egress") == 0 || strcasecmp(name, "ingress") == 0)
        return choose_rules(pool, value, strcasecmp(name, "ingress") == 0, choices->policy, e);
    if (strcasecmp(name, "migrate-from") == 0)
        return choose_old_pod(value, choices, e);
    if (strcasecmp(name, "sleep-after") == 0)
        return choose_sleep(value, choices, e);
    return strcasecmp(name, "packet-rate") == 0 ? choose_packet_rate(value, choices->policy, e)
                                                : refuse_unknown(name, e);
}

int plan_read_annotations(struct pool *pool, const struct settings *settings,
                          const Runtime__V1__PodSandboxConfig *pod, uint64_t limit, struct choices *choices,
                          struct err *e)
{
    *choices = (struct choices){.policy = hedge_new(pool, policy)};
    for (size_t i = 0; i < pod->n_annotations; i++)
        if (choose(pool, settings, pod->annotations[i]->key, pod->annotations[i]->value, limit, choices, e) <
            0)
            return err_wrap(e, "annotation %.100s", pod->annotations[i]->key);
    return 0;
}
