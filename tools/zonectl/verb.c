#include "tools/zonectl/verb.h"

#include "lib/spelling.h"
#include "lib/text.h"

const struct verb *const verbs[] = {
    &run_verb,
    &exec_verb,
    &attach_verb,
    &ps_verb,
    &inspect_verb,
    &logs_verb,
    &stop_verb,
    &kill_verb,
    &wait_verb,
    &rm_verb,
    &console_verb,
    &events_verb,
    &top_verb,
    &update_verb,
    &sleep_verb,
    &wake_verb,
    &checkpoint_verb,
    &restore_verb,
    &migrate_verb,
    &status_verb,
    &pool_verb,
    &policy_verb,
    &flows_verb,
    &capture_verb,
    &profile_verb,
    &quarantine_verb,
    &evidence_verb,
    &release_verb,
    &image_pull_verb,
    &image_import_verb,
    &image_ls_verb,
    &image_rm_verb,
    &device_ls_verb,
    &doctor_verb,
    &config_check_verb,
    &config_reload_verb,
    &metrics_verb,
    &drain_verb,
    &upgrade_verb,
    &support_bundle_verb,
    &version_verb,
    &help_verb,
    NULL,
};

const struct option_spec common_options[] = {
    {0, "node", "NAME", option_text, &api_node, "the node to talk to (default: $HEDGE_NODE)"},
    {0},
};

static const char *const groups[] = {"image", "device", "config"};

bool verb_is_group(const char *word)
{
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        if (text_equal(word, groups[i]))
            return true;
    return false;
}

static bool answers_to(const struct verb *verb, const char *typed)
{
    for (const char *const *alias = verb->aliases; *alias; alias++)
        if (text_equal(*alias, typed))
            return true;
    return text_equal(verb->name, typed);
}

static void explain_unknown(const char *group, const char *word, struct err *e)
{
    struct spelling spelling = {.typed = word};
    if (!*group) {
        spelling_consider(&spelling, "node");
        for (size_t i = 0; i < COUNT_OF(groups); i++)
            spelling_consider(&spelling, groups[i]);
    }
    for (const struct verb *const *verb = verbs; *verb; verb++) {
        const char *names[] = {(*verb)->name, (*verb)->aliases[0], (*verb)->aliases[1]};
        for (size_t i = 0; i < COUNT_OF(names) && names[i]; i++)
            if (text_after(names[i], group))
                spelling_consider(&spelling, text_after(names[i], group));
    }
    if (spelling.nearest)
        err_record(e, EINVAL, "unknown verb \"%s%s\"; did you mean \"%s%s\"?", group, word, group,
                   spelling.nearest);
    else
        err_record(e, EINVAL, "unknown verb \"%s%s\"; \"zonectl help\" lists them", group, word);
}

const struct verb *verb_find(char ***args, struct err *e)
{
    scoped_free char *group =
        verb_is_group(**args) && (*args)[1] ? xasprintf("%s ", *(*args)++) : xstrdup("");
    const char *word = *(*args)++;
    scoped_free char *typed = xasprintf("%s%s", group, word);
    for (const struct verb *const *verb = verbs; *verb; verb++)
        if (answers_to(*verb, typed))
            return *verb;
    explain_unknown(group, word, e);
    return NULL;
}

int verb_refuse_node(struct err *e)
{
    return api_node ? err_set(e, EINVAL,
                              "this is about the machine that it runs on; for a node, put it after "
                              "\"zonectl --node %s node exec zonectl\"",
                              api_node)
                    : 0;
}

int for_each_operand(char **operands, int (*act)(char *operand, struct err *e), struct err *e)
{
    int code = 0;
    for (; *operands; operands++)
        if (act(*operands, e) < 0) {
            if (e->code == ECONNREFUSED)
                return -1;
            complain("%s", e->text);
            code = 1;
        }
    return code;
}
