/* A Localhost profile. As for containerd, keys may have any letter case, and unknown ones mean nothing. */
#include <jansson.h>
#include <sys/stat.h>

#include "cri/seccomp/filter.h"
#include "lib/json-member.h"
#include "lib/text-file.h"
#include "lib/text.h"

enum { PROFILE_SIZE_MAX = 256 * 1024, RULES_MAX = 2048, CONDITIONS_MAX = 64, ERRNO_MAX = 4095 };

struct word {
    const char *text;
    uint32_t value;
};

static const struct word actions[] = {
    {"SCMP_ACT_ALLOW", SCMP_ACT_ALLOW},
    {"SCMP_ACT_ERRNO", SCMP_ACT_ERRNO(0)},
    {"SCMP_ACT_KILL", SCMP_ACT_KILL},
    {"SCMP_ACT_KILL_THREAD", SCMP_ACT_KILL_THREAD},
    {"SCMP_ACT_KILL_PROCESS", SCMP_ACT_KILL_PROCESS},
    {"SCMP_ACT_TRAP", SCMP_ACT_TRAP},
    {"SCMP_ACT_TRACE", SCMP_ACT_TRACE(0)},
    {"SCMP_ACT_LOG", SCMP_ACT_LOG},
    {0},
};

static const struct word comparisons[] = {
    {"SCMP_CMP_NE", SCMP_CMP_NE},
    {"SCMP_CMP_LT", SCMP_CMP_LT},
    {"SCMP_CMP_LE", SCMP_CMP_LE},
    {"SCMP_CMP_EQ", SCMP_CMP_EQ},
    {"SCMP_CMP_GE", SCMP_CMP_GE},
    {"SCMP_CMP_GT", SCMP_CMP_GT},
    {"SCMP_CMP_MASKED_EQ", SCMP_CMP_MASKED_EQ},
    {0},
};

/* A filter is loaded before there are threads, and Linux no longer limits speculation under one. */
static const struct word flags[] = {
    {"SECCOMP_FILTER_FLAG_LOG", true},
    {"SECCOMP_FILTER_FLAG_TSYNC", false},
    {"SECCOMP_FILTER_FLAG_SPEC_ALLOW", false},
    {0},
};

static int read_word(json_t *given, const char *role, const struct word *words, uint32_t *value,
                     struct err *e)
{
    const char *text = json_string_value(given);
    if (!text)
        return err_set(e, EINVAL, "\"%s\" is missing, or is no text", role);
    if (strcasecmp(text, "SCMP_ACT_NOTIFY") == 0)
        return err_set(e, ENOTSUP, "a zone cannot have %s: no agent on the node can answer its kernel", text);
    while (words->text && strcasecmp(words->text, text) != 0)
        words++;
    *value = words->value;
    return words->text ? 0 : err_set(e, EINVAL, "%s \"%.100s\" is unknown", role, text);
}

/* Leaves `value` alone if the member is absent. */
static int read_number(json_t *object, const char *name, uint64_t most, uint64_t *value, struct err *e)
{
    json_t *given = json_member(object, name);
    if (!given)
        return 0;
    *value = (uint64_t)json_integer_value(given);
    return json_is_integer(given) && *value <= most
               ? 0
               : err_set(e, EINVAL, "\"%s\" is not a whole number from 0 to %llu", name,
                         (unsigned long long)most);
}

static int read_list(json_t *object, const char *name, json_t **list, struct err *e)
{
    *list = json_member(object, name);
    return !*list || json_is_array(*list) ? 0 : err_set(e, EINVAL, "\"%s\" is not a list", name);
}

static int read_action(json_t *object, const char *name, const char *errno_name, uint32_t *action,
                       struct err *e)
{
    uint64_t code = EPERM;
    if (read_word(json_member(object, name), name, actions, action, e) < 0 ||
        read_number(object, errno_name, ERRNO_MAX, &code, e) < 0)
        return -1;
    if (*action == SCMP_ACT_ERRNO(0) || *action == SCMP_ACT_TRACE(0))
        *action |= (uint32_t)code;
    return 0;
}

static int read_condition(json_t *given, struct scmp_arg_cmp *condition, struct err *e)
{
    uint64_t index = 0;
    uint32_t comparison = 0;
    if (read_number(given, "index", ARGUMENTS_MAX - 1, &index, e) < 0 ||
        read_number(given, "value", INT64_MAX, &condition->datum_a, e) < 0 ||
        read_number(given, "valueTwo", INT64_MAX, &condition->datum_b, e) < 0 ||
        read_word(json_member(given, "op"), "op", comparisons, &comparison, e) < 0)
        return -1;
    condition->arg = (unsigned)index;
    condition->op = comparison;
    return 0;
}

static int add_entry(struct filter *filter, json_t *entry, size_t *rules, struct err *e)
{
    json_t *names = NULL, *arguments = NULL;
    uint32_t action = 0;
    if (read_list(entry, "names", &names, e) < 0 || read_list(entry, "args", &arguments, e) < 0 ||
        read_action(entry, "action", "errnoRet", &action, e) < 0)
        return -1;
    if (!names)
        return err_set(e, EINVAL, "\"names\" is missing");
    size_t count = json_array_size(arguments);
    *rules += json_array_size(names) * MAX(count, 1);
    if (count > CONDITIONS_MAX || *rules > RULES_MAX)
        return err_set(e, E2BIG,
                       "an entry has at most %d args, and a profile %d names, each counted once per arg",
                       CONDITIONS_MAX, RULES_MAX);
    struct scmp_arg_cmp conditions[CONDITIONS_MAX] = {0};
    for (size_t i = 0; i < count; i++)
        if (read_condition(json_array_get(arguments, i), &conditions[i], e) < 0)
            return err_wrap(e, "args[%zu]", i);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!name)
            return err_set(e, EINVAL, "names[%zu] is no text", i);
        if (filter_add(filter, name, action, conditions, (unsigned)count, e) < 0)
            return -1;
    }
    return 0;
}

static bool has_word(json_t *list, const char *word)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcasecmp(json_string_value(json_array_get(list, i)) ?: "", word) == 0)
            return true;
    return false;
}

static int compile(json_t *profile, ProtobufCBinaryData *program, bool *logs, struct err *e)
{
    json_t *architectures = NULL, *entries = NULL, *flags_given = NULL;
    uint32_t default_action = 0;
    scoped_filter filter = {0};
    if (read_action(profile, "defaultAction", "defaultErrnoRet", &default_action, e) < 0 ||
        read_list(profile, "architectures", &architectures, e) < 0 ||
        read_list(profile, "syscalls", &entries, e) < 0 || read_list(profile, "flags", &flags_given, e) < 0 ||
        filter_begin(&filter, default_action, has_word(architectures, "SCMP_ARCH_X86"), e) < 0)
        return -1;
    *logs = false;
    for (size_t i = 0; i < json_array_size(flags_given); i++) {
        uint32_t means_logging = false;
        if (read_word(json_array_get(flags_given, i), "flag", flags, &means_logging, e) < 0)
            return -1;
        *logs |= means_logging;
    }
    size_t rules = 0;
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (add_entry(&filter, json_array_get(entries, i), &rules, e) < 0)
            return err_wrap(e, "syscalls[%zu]", i);
    return filter_compile(&filter, program, e);
}

static json_t *load(const char *path, struct err *e)
{
    struct stat status;
    if (*path != '/' || (stat(path, &status) == 0 && !S_ISREG(status.st_mode))) {
        err_record(e, EINVAL, "it is not the absolute path of a file");
        return NULL;
    }
    scoped_free char *text = text_file_read(path, PROFILE_SIZE_MAX, e);
    json_error_t problem;
    json_t *profile = text ? json_loads(text, JSON_REJECT_DUPLICATES, &problem) : NULL;
    if (text && !profile)
        err_record(e, EINVAL, "line %d: %s", problem.line, problem.text);
    return profile;
}

int seccomp_file_program(const char *path, ProtobufCBinaryData *program, bool *logs, struct err *e)
{
    json_auto_t *profile = load(path, e);
    return !profile || compile(profile, program, logs, e) < 0 ? err_wrap(e, "seccomp profile %.300s", path)
                                                              : 0;
}
