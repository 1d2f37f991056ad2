#include "lib/text.h"
#include "tools/node/node.h"
#include "tools/zonectl/verb.h"

void help_list(const char *group)
{
    say("Usage: zonectl [--node NAME] VERB [OPTIONS] [ARGUMENTS]\n\n"
        "Runs containers in zones: Xen machines with a kernel of their own.\n\nVerbs:\n");
    for (const struct verb *const *verb = verbs; *verb; verb++)
        if (text_after((*verb)->name, group))
            say("  %-16s%s\n", (*verb)->name, (*verb)->summary);
    if (!*group)
        say("  %-16s%s\n", "node", "Start, stop and enter a node on this machine");
    say("\n\"zonectl help VERB\" shows a verb's options.\n");
}

static void show_options(const struct option_spec *option)
{
    for (; option && option->name; option++) {
        const char letter[] = {'-', option->letter, ',', '\0'};
        scoped_free char *form = xasprintf("--%s %s", option->name, option->value_name ?: "");
        if (option->help)
            say("  %-4s%-22s%s\n", option->letter ? letter : "", form, option->help);
    }
}

void help_show(const struct verb *verb)
{
    const char *operands = verb->syntax.operands;
    say("Usage: zonectl %s [OPTIONS]%s%s\n\n%s.\n", verb->name, operands ? " " : "", operands ?: "",
        verb->summary);
    if (verb->details)
        say("%s\n", verb->details);
    if (verb->aliases[0])
        say("\nAlso: %s%s%s\n", verb->aliases[0], verb->aliases[1] ? ", " : "", verb->aliases[1] ?: "");
    say("\nOptions:\n");
    show_options(verb->syntax.options);
    show_options(common_options);
    show_options((struct option_spec[]){{'h', "help", .help = "show this help"}, {0}});
}

static int help(char **operands, struct err *e)
{
    if (!operands[0] || (verb_is_group(operands[0]) && !operands[1])) {
        help_list(operands[0] ?: "");
        return 0;
    }
    if (text_equal(operands[0], "node"))
        exit(node_main(NULL, 2, (char *[]){"node", "--help", NULL}));
    const struct verb *verb = verb_find(&operands, e);
    if (!verb)
        return -1;
    help_show(verb);
    return 0;
}

const struct verb help_verb = {
    .name = "help",
    .summary = "Describe a verb, or list them all",
    .syntax = {.operands = "[VERB]", .most = 2},
    .run = help,
};
