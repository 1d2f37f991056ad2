/* zonectl's verbs, each in a file of its own. */
#pragma once

#include "tools/zonectl/api.h"
#include "tools/zonectl/options.h"
#include "tools/zonectl/output.h"

enum { DEFAULT_GRACE_MS = 10000 };

struct verb {
    const char *name; /* "ps", "image ls" */
    const char *aliases[3];
    const char *summary, *details;
    struct syntax syntax;
    bool passes_exit_code; /* so its own failures are 125 */
    /* Returns the exit code, or -1 with an error to report. */
    int (*run)(char **operands, struct err *e);
};

extern const struct verb run_verb, exec_verb, attach_verb, ps_verb, inspect_verb, logs_verb, stop_verb,
    kill_verb, wait_verb, rm_verb, console_verb, events_verb, top_verb, update_verb, status_verb, pool_verb,
    policy_verb, flows_verb, capture_verb, profile_verb, quarantine_verb, evidence_verb, release_verb,
    image_pull_verb, image_import_verb, image_ls_verb, image_rm_verb, doctor_verb, config_check_verb,
    config_reload_verb, metrics_verb, drain_verb, upgrade_verb, support_bundle_verb, version_verb, help_verb,
    sleep_verb, wake_verb, checkpoint_verb, restore_verb, migrate_verb, device_ls_verb;

/* Ends with NULL. */
extern const struct verb *const verbs[];

/* The options that every verb takes. */
extern const struct option_spec common_options[];

/* Whether it is the first word of some verbs, as "image" is. */
bool verb_is_group(const char *word);

/* Finds the verb that `*args` starts with, and steps past its one or two words. */
const struct verb *verb_find(char ***args, struct err *e);

/* For a verb that talks to no node. */
int verb_refuse_node(struct err *e);

/* Reports each failure and goes on. Returns the verb's exit code. */
int for_each_operand(char **operands, int (*act)(char *operand, struct err *e), struct err *e);

/* Lists the verbs of `group` ("image"), or all for "". */
void help_list(const char *group);
void help_show(const struct verb *verb);
