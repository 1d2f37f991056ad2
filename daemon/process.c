#include "daemon/process.h"

#include <limits.h>
#include <sys/wait.h>

#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

enum { USER_SIZE_MAX = 512 };

struct strings {
    ProtobufCBinaryData *items;
    size_t count;
};

static void strings_free(struct strings *strings)
{
    free(strings->items);
}

static void strings_add(struct strings *strings, ProtobufCBinaryData item)
{
    strings->items = xreallocarray(strings->items, strings->count + 1, sizeof item);
    strings->items[strings->count++] = item;
}

static void strings_add_list(struct strings *strings, char *const *list)
{
    for (; *list; list++)
        strings_add(strings, message_bytes(*list));
}

static bool holds(ProtobufCBinaryData text, char character)
{
    return text.len && memchr(text.data, character, text.len);
}

int process_check(const Hedge__V1__Process *process, struct err *e)
{
    if (protobuf_c_message_get_packed_size(&process->base) > PROCESS_SIZE_MAX)
        return err_set(e, E2BIG, "the command and its environment are over the limit of %s",
                       size_format(PROCESS_SIZE_MAX).text);
    for (size_t i = 0; i < process->n_args; i++)
        if (holds(process->args[i], '\0'))
            return err_set(e, EINVAL, "argument %zu of the command holds a NUL byte", i + 1);
    /* By number, since its text may be a secret. */
    for (size_t i = 0; i < process->n_env; i++)
        if (holds(process->env[i], '\0') || !holds(process->env[i], '=') || process->env[i].data[0] == '=')
            return err_set(e, EINVAL, "environment variable %zu is not of the form NAME=VALUE", i + 1);
    if (*process->directory && (process->directory[0] != '/' || strlen(process->directory) >= PATH_MAX))
        return err_set(e, EINVAL,
                       "the working directory \"%.200s\" is not an absolute path of under %d bytes",
                       process->directory, PATH_MAX);
    if (strlen(process->user) > USER_SIZE_MAX)
        return err_set(e, EINVAL, "the user is longer than %d bytes", USER_SIZE_MAX);
    return 0;
}

static bool sets_variable(const Hedge__V1__Process *process, const char *assignment)
{
    size_t size = strcspn(assignment, "=") + 1;
    for (size_t i = 0; i < process->n_env; i++)
        if (process->env[i].len >= size && memcmp(process->env[i].data, assignment, size) == 0)
            return true;
    return false;
}

Hedge__V1__Process *process_for_run(const Hedge__V1__RunRequest *request, const struct image *image,
                                    struct err *e)
{
    Hedge__V1__Process process =
        request->process ? *request->process : (Hedge__V1__Process)HEDGE__V1__PROCESS__INIT;
    if (process_check(&process, e) < 0)
        return NULL;

    scoped(strings_free) struct strings args = {0}, env = {0};
    if (!request->replace_entrypoint)
        strings_add_list(&args, image->entrypoint);
    else if (request->entrypoint.len)
        strings_add(&args, request->entrypoint);
    if (!request->replace_entrypoint && process.n_args == 0)
        strings_add_list(&args, image->command);
    for (size_t i = 0; i < process.n_args; i++)
        strings_add(&args, process.args[i]);
    if (args.count == 0) {
        err_record(e, EINVAL, "no command was given, and image %s names none to run", request->image);
        return NULL;
    }

    for (char *const *variable = image->env; *variable; variable++)
        if (strchr(*variable, '=') && !sets_variable(&process, *variable))
            strings_add(&env, message_bytes(*variable));
    for (size_t i = 0; i < process.n_env; i++)
        strings_add(&env, process.env[i]);

    /* An image's directory may be relative, to its root. */
    scoped_free char *directory = xasprintf("/%s", image->directory + (image->directory[0] == '/'));
    process.args = args.items, process.n_args = args.count;
    process.env = env.items, process.n_env = env.count;
    process.directory = *process.directory ? process.directory : directory;
    process.user = *process.user ? process.user : image->user;
    return process_check(&process, e) < 0 ? NULL : message_copy(&process);
}

Hedge__Idm__TerminalSize terminal_size_for_zone(const Hedge__V1__TerminalSize *size)
{
    Hedge__Idm__TerminalSize converted = HEDGE__IDM__TERMINAL_SIZE__INIT;
    converted.rows = size ? size->rows : 0;
    converted.columns = size ? size->columns : 0;
    return converted;
}

Hedge__Idm__Process process_for_zone(const Hedge__V1__Process *process, Hedge__Idm__TerminalSize *size)
{
    *size = terminal_size_for_zone(process->terminal_size);
    Hedge__Idm__Process converted = HEDGE__IDM__PROCESS__INIT;
    converted.args = process->args, converted.n_args = process->n_args;
    converted.env = process->env, converted.n_env = process->n_env;
    converted.directory = process->directory;
    converted.user = process->user;
    converted.terminal = process->terminal;
    converted.terminal_size = process->terminal_size ? size : NULL;
    converted.open_input = process->open_input;
    return converted;
}

Hedge__Idm__Extent extent_for_zone(struct extent extent)
{
    Hedge__Idm__Extent converted = HEDGE__IDM__EXTENT__INIT;
    converted.offset = extent.offset;
    converted.size = extent.size;
    return converted;
}

Hedge__V1__Exit exit_make(uint32_t code, const char *reason, const char *message)
{
    Hedge__V1__Exit exit = HEDGE__V1__EXIT__INIT;
    exit.code = code;
    exit.reason = (char *)reason;
    exit.message = (char *)message;
    return exit;
}

/* The one place where a wait status becomes an exit code. */
Hedge__V1__Exit exit_from_zone(const Hedge__Idm__Exit *exit)
{
    int status = (int)(exit->wait_status & 0xffff);
    uint32_t code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    const char *reason = code == 0          ? "Completed"
                         : exit->timed_out  ? "TimedOut"
                         : exit->oom_killed ? "OOMKilled"
                                            : "Error";
    return exit_make(code, reason, "");
}

Hedge__V1__Exit exit_with_zone(const Hedge__V1__Zone *zone)
{
    return exit_make(EXIT_KILLED, *zone->moved_to ? "ZoneMoved" : "ZoneStopped",
                     *zone->reason ? zone->reason : "its containers had exited");
}

uint32_t exit_code_for_failure(const Hedge__Idm__Failure *failure)
{
    if (failure->kind == HEDGE__IDM__FAILURE__KIND__PROGRAM_NOT_FOUND)
        return EXIT_NOT_FOUND;
    return failure->kind == HEDGE__IDM__FAILURE__KIND__PROGRAM_NOT_EXECUTABLE ? EXIT_NOT_EXECUTABLE
                                                                              : EXIT_START_FAILED;
}
