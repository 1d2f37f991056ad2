#include "zone-init/program.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "zone-init/confine.h"

/* Returns 0 or an errno value. */
static int check_executable(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return errno;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    return faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) < 0 ? errno : 0;
}

static int cannot_run(const char *name, int cause, struct failure *failure)
{
    failure->kind = cause == ENOENT || cause == ENOTDIR ? PROGRAM_NOT_FOUND : PROGRAM_NOT_EXECUTABLE;
    return err_code(&failure->err, cause, "run \"%.256s\"", name);
}

char *program_find(const char *name, const char *search_path, struct failure *failure)
{
    if (strchr(name, '/')) {
        int cause = check_executable(name);
        if (!cause)
            return xstrdup(name);
        cannot_run(name, cause, failure);
        return NULL;
    }
    scoped_free char *directories = xstrdup(search_path);
    for (char *rest = *directories ? directories : NULL; rest;) {
        const char *directory = strsep(&rest, ":");
        scoped_free char *path = xasprintf("%s/%s", *directory ? directory : ".", name);
        if (check_executable(path) == 0)
            return pointer_take(path);
    }
    failure->kind = PROGRAM_NOT_FOUND;
    err_record(&failure->err, ENOENT, "run \"%.256s\": executable file not found in $PATH", name);
    return NULL;
}

static void arguments_free(char ***arguments)
{
    for (char **argument = *arguments; *argument; argument++)
        free(*argument);
    free(*arguments);
}

int program_run(const ProcessSpec *spec, const struct environment *environment,
                const Confinement *confinement, struct failure *failure)
{
    if (spec->n_args == 0)
        return err_set(&failure->err, EINVAL, "no command was given");
    scoped(arguments_free) char **arguments = xcalloc(spec->n_args + 1, sizeof *arguments);
    for (size_t i = 0; i < spec->n_args; i++) {
        const ProtobufCBinaryData *given = &spec->args[i];
        arguments[i] = xstrndup(given->len ? (char *)given->data : "", given->len);
        if (strlen(arguments[i]) != given->len)
            return err_set(&failure->err, EINVAL, "argument %zu holds a NUL byte", i);
    }
    scoped_free char *path = program_find(arguments[0], environment_get(environment, "PATH"), failure);
    if (!path || confine_calls(confinement, &failure->err) < 0)
        return -1;
    execve(path, arguments, environment->variables);
    if (errno != ENOENT)
        return cannot_run(path, errno, failure);
    failure->kind = PROGRAM_NOT_FOUND;
    return err_set(&failure->err, ENOENT, "run \"%.256s\": its interpreter or dynamic loader is missing",
                   path);
}
