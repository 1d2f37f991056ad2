#include "tools/zonectl/options.h"

#include "lib/spelling.h"
#include "lib/text.h"
#include "lib/units.h"

enum { HELP_WANTED = 1, CPUS_MAX = 1024 };

struct parser {
    const struct syntax *syntax;
    const struct option_spec *tables[2];
    char **next;
    struct err *e;
};

/* `written` is "-x" or "--name". */
static const struct option_spec *find(const struct parser *p, const char *written, struct spelling *spelling)
{
    const char *name = text_after(written, "--");
    for (size_t i = 0; i < COUNT_OF(p->tables); i++)
        for (const struct option_spec *option = p->tables[i]; option && option->name; option++) {
            if (name ? text_equal(name, option->name) : written[1] == option->letter)
                return option;
            if (spelling)
                spelling_consider(spelling, option->name);
        }
    return NULL;
}

static bool has_word(const char *words, const char *word)
{
    scoped_free char *haystack = xasprintf(" %s ", words ?: ""), *needle = xasprintf(" %s ", word);
    return strstr(haystack, needle) != NULL;
}

static int refuse(const struct parser *p, const char *written)
{
    if (has_word(p->syntax->docker_only, written))
        return err_set(p->e, EINVAL, "Docker's option %s is not supported", written);
    struct spelling spelling = {.typed = text_after(written, "--") ?: ""};
    spelling_consider(&spelling, "help");
    find(p, written, &spelling);
    if (spelling.nearest)
        return err_set(p->e, EINVAL, "unknown option %s; did you mean --%s?", written, spelling.nearest);
    return err_set(p->e, EINVAL, "unknown option %s", written);
}

/* `value` is what was joined to the option, or NULL. */
static int apply(struct parser *p, const char *written, const char *value)
{
    if (text_equal(written, "-h") || text_equal(written, "--help"))
        return HELP_WANTED;
    const struct option_spec *option = find(p, written, NULL);
    if (!option)
        return refuse(p, written);
    if (!value && option->value_name && !*p->next)
        return err_set(p->e, EINVAL, "%s needs a value (%s)", written, option->value_name);
    if (!value)
        value = option->value_name ? *p->next++ : "true";
    return option->parse(value, option->target, p->e) < 0 ? err_wrap(p->e, "%s", written) : 0;
}

static int take_long(struct parser *p, const char *arg)
{
    size_t length = strcspn(arg, "=");
    scoped_free char *written = xstrndup(arg, length);
    return apply(p, written, arg[length] ? arg + length + 1 : NULL);
}

static int take_letters(struct parser *p, const char *arg)
{
    scoped_free char *doubled = xasprintf("-%.*s", (int)strcspn(arg, "="), arg);
    if (find(p, doubled, NULL) || has_word(p->syntax->docker_only, doubled))
        return err_set(p->e, EINVAL, "unknown option %s; did you mean %s?", doubled + 1, doubled);
    for (const char *letter = arg + 1; *letter; letter++) {
        const char written[] = {'-', *letter, '\0'}, *rest = letter + 1;
        const struct option_spec *option = find(p, written, NULL);
        if (*rest == '=' || (*rest && option && option->value_name))
            return apply(p, written, rest + (*rest == '='));
        int result = apply(p, written, NULL);
        if (result != 0)
            return result;
    }
    return 0;
}

int options_parse(const struct syntax *syntax, const struct option_spec *common, char **args, struct err *e)
{
    struct parser p = {.syntax = syntax, .tables = {syntax->options, common}, .next = args, .e = e};
    size_t count = 0;
    for (bool options_over = false; *p.next;) {
        char *arg = *p.next++;
        int result = 0;
        if (options_over || arg[0] != '-' || !arg[1]) {
            args[count++] = arg;
            options_over |= syntax->takes_command;
        } else if (text_equal(arg, "--")) {
            options_over = true;
        } else if ((result = arg[1] == '-' ? take_long(&p, arg) : take_letters(&p, arg)) != 0) {
            return result;
        }
    }
    args[count] = NULL;
    if (count < syntax->least)
        return err_set(e, EINVAL, "expected %s", syntax->operands);
    if (count > syntax->most)
        return err_set(e, EINVAL, "unexpected argument \"%s\"", args[syntax->most]);
    return 0;
}

int option_flag(const char *text, void *bool_target, struct err *e)
{
    bool on = strcasecmp(text, "true") == 0 || text_equal(text, "1");
    if (!on && strcasecmp(text, "false") != 0 && !text_equal(text, "0"))
        return err_set(e, EINVAL, "\"%s\" is not true or false", text);
    *(bool *)bool_target = on;
    return 0;
}

int option_text(const char *text, void *text_target, struct err *e)
{
    (void)e;
    *(const char **)text_target = text;
    return 0;
}

int option_size(const char *text, void *uint64_target, struct err *e)
{
    return size_parse(text, uint64_target, e);
}

int option_cpus(const char *text, void *uint32_millis_target, struct err *e)
{
    char *end = NULL;
    double cpus = strtod(text, &end);
    bool decimal = end != text && !*end && !text[strspn(text, "0123456789.")];
    if (!decimal || cpus > CPUS_MAX || (cpus > 0 && cpus < 0.01))
        return err_set(e, EINVAL, "\"%s\" is not a number of CPUs such as 2 or 1.5, from 0.01 to %d", text,
                       CPUS_MAX);
    *(uint32_t *)uint32_millis_target = (uint32_t)(cpus * 2000 + 1) / 2;
    return 0;
}

int option_duration(const char *text, void *uint32_ms_target, struct err *e)
{
    uint64_t milliseconds = 0;
    if (duration_parse(text, &milliseconds, e) < 0)
        return -1;
    if (milliseconds > UINT32_MAX)
        return err_set(e, EINVAL, "\"%s\" is longer than the limit of 49 days", text);
    *(uint32_t *)uint32_ms_target = (uint32_t)milliseconds;
    return 0;
}

int option_format(const char *text, void *bool_json_target, struct err *e)
{
    bool json = strcasecmp(text, "json") == 0;
    if (!json && strcasecmp(text, "text") != 0 && strcasecmp(text, "table") != 0)
        return err_set(e, EINVAL, "\"%s\" is not text or json", text);
    *(bool *)bool_json_target = json;
    return 0;
}
