#include "tools/zonectl/verb.h"

static int reload(char **operands, struct err *e)
{
    (void)operands;
    scoped_message void *answer = api_ask_orchestrator("Reload", e);
    if (!answer)
        return -1;
    say_line("The daemons have the new settings");
    return 0;
}

const struct verb config_reload_verb = {
    .name = "config reload",
    .summary = "Have the running daemons read their configuration again",
    .details = "A bad file is rejected, and the old settings stay.",
    .run = reload,
};
