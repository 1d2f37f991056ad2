#include "lib/settings.h"
#include "tools/zonectl/verb.h"

static int check(char **operands, struct err *e)
{
    const char *path = operands[0] ?: SETTINGS_PATH;
    scoped(settings_free) struct settings settings = {0};
    if (verb_refuse_node(e) < 0 || settings_load(&settings, path, operands[0] != NULL, e) < 0)
        return -1;
    say_line(access(path, F_OK) == 0 ? "%s is valid" : "There is no %s, so the defaults apply", path);
    return 0;
}

const struct verb config_check_verb = {
    .name = "config check",
    .summary = "Check a configuration file on this machine, as the daemons would",
    .details = "The default is " SETTINGS_PATH ".",
    .syntax = {.operands = "[FILE]", .most = 1},
    .run = check,
};
