#include "tools/zonectl/verb.h"

static int version(char **operands, struct err *e)
{
    (void)operands, (void)e;
    say("zonectl %s\n", HEDGE_VERSION);
    return 0;
}

const struct verb version_verb = {
    .name = "version",
    .aliases = {"--version"},
    .summary = "Show zonectl's version",
    .run = version,
};
