#include "zone-init/environment.h"

#include <string.h>

/* Returns the variable's index, or `count`. */
static size_t find(const struct environment *environment, const char *name, size_t length)
{
    size_t i = 0;
    while (i < environment->count && (strncmp(environment->variables[i], name, length) != 0 ||
                                      environment->variables[i][length] != '='))
        i++;
    return i;
}

/* Takes over `variable`. */
static void put(struct environment *environment, char *variable)
{
    size_t i = find(environment, variable, strcspn(variable, "="));
    if (i == environment->count)
        environment->count++;
    free(environment->variables[i]);
    environment->variables[i] = variable;
}

static int put_all(struct environment *environment, const ProcessSpec *spec, struct err *e)
{
    for (size_t i = 0; i < spec->n_env; i++) {
        const ProtobufCBinaryData *given = &spec->env[i];
        scoped_free char *variable = xstrndup(given->len ? (char *)given->data : "", given->len);
        if (strlen(variable) != given->len)
            return err_set(e, EINVAL, "environment variable \"%.*s\" holds a NUL byte",
                           (int)strcspn(variable, "="), variable);
        if (*variable == '=' || !strchr(variable, '='))
            return err_set(e, EINVAL, "environment variable \"%.100s\" is not NAME=VALUE", variable);
        put(environment, pointer_take(variable));
    }
    return 0;
}

int environment_build(struct environment *environment, const struct environment_defaults *defaults,
                      const ProcessSpec *container, const ProcessSpec *exec, struct err *e)
{
    enum { DEFAULTS = 4 };
    size_t most = DEFAULTS + container->n_env + (exec ? exec->n_env : 0);
    *environment = (struct environment){.variables = xcalloc(most + 1, sizeof(char *))};
    put(environment, xstrdup("PATH=" DEFAULT_PATH));
    put(environment, xasprintf("HOSTNAME=%s", defaults->hostname));
    if (defaults->terminal)
        put(environment, xstrdup("TERM=xterm"));
    if (put_all(environment, container, e) < 0 || (exec && put_all(environment, exec, e) < 0))
        return -1;
    const char *home = environment_get(environment, "HOME");
    if (!home || !*home)
        put(environment, xasprintf("HOME=%s", defaults->home));
    return 0;
}

void environment_free(struct environment *environment)
{
    for (size_t i = 0; i < environment->count; i++)
        free(environment->variables[i]);
    free(environment->variables);
    *environment = (struct environment){0};
}

const char *environment_get(const struct environment *environment, const char *name)
{
    size_t length = strlen(name);
    size_t i = find(environment, name, length);
    return i < environment->count ? environment->variables[i] + length + 1 : NULL;
}
