#include "orchestrator/upgrade.h"

#include <signal.h>
#include <stdio.h>

#include "orchestrator/releases.h"
#include "tools/zonectl/verb.h"

static uint32_t patience_ms = 300000;

static const struct option_spec options[] = {
    {'t', "timeout", "SECONDS", option_duration, &patience_ms,
     "how long each daemon may take to answer (default: 300)"},
    {0},
};

/* Not say_line, which ends zonectl when its reader has gone. */
static void tell(const char *line)
{
    dprintf(STDOUT_FILENO, "%s\n", line);
}

static int upgrade(char **operands, struct err *e)
{
    if (verb_refuse_node(e) < 0)
        return -1;
    if (patience_ms < 1000)
        return err_set(e, EINVAL, "--timeout has to be at least a second");
    /* A lost terminal must not leave a daemon stopped, or on a release that failed. */
    signal(SIGHUP, SIG_IGN), signal(SIGINT, SIG_IGN), signal(SIGPIPE, SIG_IGN);
    return upgrade_daemons(operands[0] ?: INSTALLED_PREFIX, patience_ms, tell, e);
}

const struct verb upgrade_verb = {
    .name = "upgrade",
    .summary = "Move the daemons to the installed programs, under running zones",
    .details =
        "One daemon after the other is restarted and checked. If one fails, all go back. PREFIX is where\n"
        "sbin/ and libexec/hedge/ are, by default " INSTALLED_PREFIX ". It cannot be interrupted.",
    .syntax = {.options = options, .operands = "[PREFIX]", .most = 1},
    .run = upgrade,
};
