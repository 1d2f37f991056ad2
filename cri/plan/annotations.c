/* The annotations with which a pod chooses its zone's kernel and memory. */
#include "cri/image/kernels.h"
#include "cri/plan/internal.h"
#include "lib/spelling.h"
#include "lib/text.h"
#include "lib/units.h"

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

static int refuse_unknown(const char *name, struct err *e)
{
    struct spelling spelling = {.typed = name};
    spelling_consider(&spelling, "kernel");
    spelling_consider(&spelling, "memory");
    return spelling.nearest ? err_set(e, EINVAL, "it is unknown; did you mean \"%s\"?", spelling.nearest)
                            : err_set(e, EINVAL, "it is unknown; a pod can choose \"kernel\" and \"memory\"");
}

int plan_read_annotations(struct pool *pool, const struct settings *settings,
                          const Runtime__V1__PodSandboxConfig *pod, uint64_t limit, struct choices *choices,
                          struct err *e)
{
    *choices = (struct choices){0};
    for (size_t i = 0; i < pod->n_annotations; i++) {
        const char *key = pod->annotations[i]->key, *name = strchr(key, '/');
        if (strncasecmp(key, "hedge/", strlen("hedge/")) != 0 &&
            strncasecmp(key, "dev.edera/", strlen("dev.edera/")) != 0)
            continue;
        char *value = trimmed(pool, pod->annotations[i]->value);
        int result = strcasecmp(name, "/kernel") == 0   ? choose_kernel(settings, value, choices, e)
                     : strcasecmp(name, "/memory") == 0 ? choose_memory(value, limit, choices, e)
                                                        : refuse_unknown(name + 1, e);
        if (result < 0)
            return err_wrap(e, "annotation %.100s", key);
    }
    return 0;
}
