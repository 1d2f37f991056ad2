#include "tools/zonectl/process.h"

#include "lib/message.h"
#include "lib/text-file.h"
#include "lib/text.h"
#include "tools/zonectl/terminal.h"

#define ENV_FILE_MAX MIB
enum { VARIABLES_MAX = 4096 };

/* Takes over `entry`. */
static void environment_set(struct environment *environment, char *entry)
{
    size_t name_length = strcspn(entry, "="), i = 0;
    while (i < environment->count &&
           strncmp((char *)environment->entries[i].data, entry, name_length + 1) != 0)
        i++;
    if (i < environment->count)
        free(environment->entries[i].data);
    else
        environment->entries =
            xreallocarray(environment->entries, ++environment->count, sizeof(ProtobufCBinaryData));
    environment->entries[i] = message_bytes(entry);
}

int option_env(const char *text, void *environment, struct err *e)
{
    if (!*text || *text == '=')
        return err_set(e, EINVAL, "a variable needs a name");
    const char *own = getenv(text);
    if (strchr(text, '='))
        environment_set(environment, xstrdup(text));
    else if (own)
        environment_set(environment, xasprintf("%s=%s", text, own));
    if (((struct environment *)environment)->count > VARIABLES_MAX)
        return err_set(e, E2BIG, "more than the limit of %d variables", VARIABLES_MAX);
    return 0;
}

/* Errors do not quote the line, which may hold a secret. */
static int take_line(const char *line, struct environment *environment, struct err *e)
{
    line += strspn(line, " \t");
    if (!*line || *line == '#')
        return 0;
    if (!text_is_utf8(line))
        return err_set(e, EINVAL, "the line is not UTF-8");
    if (strcspn(line, " \t") < strcspn(line, "="))
        return err_set(e, EINVAL, "a variable's name holds a space; write NAME=VALUE, without \"export\"");
    return option_env(line, environment, e);
}

int option_env_file(const char *path, void *environment, struct err *e)
{
    scoped_free char *text = text_file_read(path, ENV_FILE_MAX, e);
    char *rest = text;
    for (size_t number = 1; rest; number++)
        if (take_line(strsep(&rest, "\n"), environment, e) < 0)
            return err_wrap(e, "%s:%zu", path, number);
    return text ? 0 : -1;
}

Hedge__V1__Process *process_describe(struct process_options *given, char **args)
{
    Hedge__V1__Process *process = &given->process;
    hedge__v1__process__init(process);
    while (args[process->n_args])
        process->n_args++;
    process->args = xcalloc(process->n_args, sizeof *process->args);
    for (size_t i = 0; i < process->n_args; i++)
        process->args[i] = message_bytes(args[i]);
    for (size_t i = 0; i < given->from_options.count; i++)
        environment_set(&given->from_files, xstrdup((char *)given->from_options.entries[i].data));
    process->env = given->from_files.entries;
    process->n_env = given->from_files.count;
    process->user = (char *)(given->user ?: "");
    process->directory = (char *)(given->directory ?: "");
    process->open_input = given->interactive;
    process->terminal = given->terminal;
    if (given->terminal) {
        struct winsize size = terminal_size();
        hedge__v1__terminal_size__init(&given->size);
        given->size.rows = size.ws_row;
        given->size.columns = size.ws_col;
        process->terminal_size = &given->size;
    }
    return process;
}

static void environment_free(struct environment *environment)
{
    while (environment->count)
        free(environment->entries[--environment->count].data);
    free(environment->entries);
}

void process_options_free(struct process_options *given)
{
    environment_free(&given->from_files);
    environment_free(&given->from_options);
    free(given->process.args);
}
