#include "lib/config.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "lib/config-yaml.h"
#include "lib/spelling.h"
#include "lib/text.h"
#include "lib/units.h"

struct reader {
    const char *path;
    yaml_document_t document;
    struct err *e;
};

static void *field(void *base, size_t offset)
{
    return (char *)base + offset;
}

static bool is_one_of(const char *text, const char *const *words)
{
    while (*words && strcasecmp(text, *words) != 0)
        words++;
    return *words != NULL;
}

static int flag_parse(const char *text, bool *flag, struct err *e)
{
    *flag = is_one_of(text, (const char *[]){"true", "yes", "on", NULL});
    if (!*flag && !is_one_of(text, (const char *[]){"false", "no", "off", NULL}))
        return err_set(e, EINVAL, "\"%s\" is not true or false", text);
    return 0;
}

static struct size_text duration_format(uint64_t milliseconds)
{
    struct size_text result;
    bool whole = milliseconds % 1000 == 0;
    snprintf(result.text, sizeof result.text, "%" PRIu64 "%s", milliseconds / (whole ? 1000 : 1),
             whole ? "s" : "ms");
    return result;
}

static int quantity_set(const struct config_key *key, uint64_t *value, const char *text, struct err *e)
{
    bool is_size = key->type == CONFIG_SIZE;
    struct size_text (*format)(uint64_t) = is_size ? size_format : duration_format;
    if ((is_size ? size_parse : duration_parse)(text, value, e) < 0)
        return -1;
    if (*value < key->least || *value > key->most)
        return err_set(e, EINVAL, "%s is outside the range from %s to %s", format(*value).text,
                       format(key->least).text, format(key->most).text);
    return 0;
}

static int text_set(const struct config_key *key, char **value, const char *text, struct err *e)
{
    if (!*text)
        return err_set(e, EINVAL, "the text is empty");
    free(*value);
    *value = xstrdup(text);
    return key->check ? key->check(text, e) : 0;
}

static int list_append(const struct config_key *key, char ***list, const char *text, struct err *e)
{
    size_t count = 0;
    while ((*list)[count])
        count++;
    if (count == CONFIG_ITEMS_MAX)
        return err_set(e, EINVAL, "more than the limit of %d items", CONFIG_ITEMS_MAX);
    *list = xreallocarray(*list, count + 2, sizeof **list);
    (*list)[count + 1] = NULL;
    return text_set(key, *list + count, text, e);
}

static int scalar_set(const struct config_key *key, void *base, const char *text, struct err *e)
{
    void *value = field(base, key->offset);
    switch (key->type) {
    case CONFIG_TEXT:
        return text_set(key, value, text, e);
    case CONFIG_TEXT_LIST:
        return list_append(key, value, text, e);
    case CONFIG_FLAG:
        return flag_parse(text, value, e);
    case CONFIG_NUMBER:
        return number_parse(text, key->least, key->most, value, e);
    default:
        return quantity_set(key, value, text, e);
    }
}

static void set_defaults(const struct config_key *keys, void *base)
{
    struct err e;
    for (const struct config_key *key = keys; key->name; key++)
        if (key->type == CONFIG_SECTION)
            set_defaults(key->keys, base);
        else if (key->type == CONFIG_TEXT_LIST)
            *(char ***)field(base, key->offset) = xcalloc(1, sizeof(char *));
        else if (key->initial && scalar_set(key, base, key->initial, &e) < 0)
            abort();
}

static const char *text_of(const yaml_node_t *node)
{
    return (const char *)node->data.scalar.value;
}

static bool is_null(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           is_one_of(text_of(node), (const char *[]){"", "~", "null", NULL});
}

/* Puts the file, the line and the key's dotted name before the error. */
static int locate(struct reader *r, const yaml_node_t *node, const char *name)
{
    text_make_printable(r->e->text);
    return err_wrap(r->e, "%s:%zu%s%s", r->path, node->start_mark.line + 1, *name ? ": " : "", name);
}

#define fail_at(r, node, name, ...) (err_record((r)->e, EINVAL, __VA_ARGS__), locate(r, node, name))

static int expect(struct reader *r, const yaml_node_t *node, const char *name, yaml_node_type_t type)
{
    static const char *const kinds[] = {[YAML_SCALAR_NODE] = "a single value",
                                        [YAML_SEQUENCE_NODE] = "a list",
                                        [YAML_MAPPING_NODE] = "\"key: value\" lines"};
    if (node->type != type)
        return fail_at(r, node, name, "expected %s, not %s", kinds[type], kinds[node->type]);
    if (type == YAML_SCALAR_NODE && strlen(text_of(node)) != node->data.scalar.length)
        return fail_at(r, node, name, "the text holds a NUL");
    return 0;
}

static yaml_node_t *node_at(struct reader *r, int index)
{
    return yaml_document_get_node(&r->document, index);
}

static int check_mapping(struct reader *r, const yaml_node_t *node, const char *name)
{
    if (expect(r, node, name, YAML_MAPPING_NODE) < 0)
        return -1;
    const yaml_node_pair_t *first = node->data.mapping.pairs.start;
    for (const yaml_node_pair_t *pair = first; pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = node_at(r, pair->key);
        if (expect(r, key, name, YAML_SCALAR_NODE) < 0)
            return -1;
        if (pair - first == CONFIG_ITEMS_MAX)
            return fail_at(r, key, name, "more than the limit of %d keys", CONFIG_ITEMS_MAX);
        if (text_equal(text_of(key), "<<"))
            return fail_at(r, key, name, "merge keys (<<) are not supported; write the keys out");
        for (const yaml_node_pair_t *earlier = first; earlier < pair; earlier++)
            if (strcasecmp(text_of(key), text_of(node_at(r, earlier->key))) == 0)
                return fail_at(r, key, name, "\"%s\" was already given on line %zu", text_of(key),
                               node_at(r, earlier->key)->start_mark.line + 1);
    }
    return 0;
}

static int unknown_key(struct reader *r, const struct config_key *keys, const yaml_node_t *node,
                       const char *name)
{
    struct spelling spelling = {.typed = text_of(node)};
    char known[512] = "";
    for (const struct config_key *key = keys; key->name; key++) {
        spelling_consider(&spelling, key->name);
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", key->name);
    }
    if (spelling.nearest)
        return fail_at(r, node, name, "unknown key \"%s\"; did you mean \"%s\"?", spelling.typed,
                       spelling.nearest);
    return fail_at(r, node, name, "unknown key \"%.80s\"; the keys here are %s", spelling.typed, known);
}

static int read_value(struct reader *r, const struct config_key *key, void *base, const yaml_node_t *node,
                      const char *name);

static int read_keys(struct reader *r, const struct config_key *keys, void *base, const yaml_node_t *node,
                     const char *name)
{
    if (is_null(node))
        return 0;
    if (check_mapping(r, node, name) < 0)
        return -1;
    for (yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top;
         pair++) {
        const yaml_node_t *label = node_at(r, pair->key), *value = node_at(r, pair->value);
        const struct config_key *key = keys;
        while (key->name && strcasecmp(key->name, text_of(label)) != 0)
            key++;
        if (!key->name)
            return unknown_key(r, keys, label, name);
        scoped_free char *inner = xasprintf("%s%s%s", name, *name ? "." : "", key->name);
        if (!is_null(value) && read_value(r, key, base, value, inner) < 0)
            return -1;
        if (key->type == CONFIG_SECTION && key->check && key->check(base, r->e) < 0)
            return locate(r, label, inner);
    }
    return 0;
}

static int read_map(struct reader *r, const struct config_key *key, void *base, const yaml_node_t *node,
                    const char *name)
{
    if (check_mapping(r, node, name) < 0)
        return -1;
    const yaml_node_pair_t *pair = node->data.mapping.pairs.start, *end = node->data.mapping.pairs.top;
    size_t *count = field(base, key->count_offset);
    void *entries = *(void **)field(base, key->offset) = xcalloc(end - pair, key->entry_size);
    for (; pair < end; pair++) {
        const yaml_node_t *label = node_at(r, pair->key);
        void *entry = field(entries, (*count)++ * key->entry_size);
        char *entry_name = *(char **)entry = xstrdup(text_of(label));
        for (char *letter = entry_name; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        set_defaults(key->keys, entry);
        if (key->check && key->check(entry_name, r->e) < 0)
            return locate(r, label, name);
        scoped_free char *inner = text_make_printable(xasprintf("%s.%s", name, entry_name));
        if (read_keys(r, key->keys, entry, node_at(r, pair->value), inner) < 0)
            return -1;
        if (key->check_entry && key->check_entry(base, r->e) < 0)
            return locate(r, label, inner);
    }
    return 0;
}

static int read_scalar(struct reader *r, const struct config_key *key, void *base, const yaml_node_t *node,
                       const char *name)
{
    if (expect(r, node, name, YAML_SCALAR_NODE) < 0)
        return -1;
    return scalar_set(key, base, text_of(node), r->e) < 0 ? locate(r, node, name) : 0;
}

static int read_value(struct reader *r, const struct config_key *key, void *base, const yaml_node_t *node,
                      const char *name)
{
    if (key->type == CONFIG_SECTION)
        return read_keys(r, key->keys, base, node, name);
    if (key->type == CONFIG_MAP)
        return read_map(r, key, base, node, name);
    if (key->type != CONFIG_TEXT_LIST || node->type != YAML_SEQUENCE_NODE)
        return read_scalar(r, key, base, node, name);
    for (yaml_node_item_t *item = node->data.sequence.items.start; item < node->data.sequence.items.top;
         item++)
        if (read_scalar(r, key, base, node_at(r, *item), name) < 0)
            return -1;
    return 0;
}

static int read_file(const struct config_key *keys, void *target, const char *path, struct err *e)
{
    struct reader reader = {.path = path, .e = e};
    if (config_yaml_load(path, &reader.document, e) < 0)
        return -1;
    const yaml_node_t *root = yaml_document_get_root_node(&reader.document);
    int result = root ? read_keys(&reader, keys, target, root, "") : 0;
    yaml_document_delete(&reader.document);
    return result;
}

int config_load(const struct config_key *keys, void *target, const char *path, bool required, struct err *e)
{
    struct err failure = {0};
    set_defaults(keys, target);
    if (read_file(keys, target, path, &failure) == 0 || (failure.code == ENOENT && !required))
        return 0;
    config_free(keys, target);
    *e = failure;
    return -1;
}

static void map_free(const struct config_key *key, void *entries, size_t *count)
{
    while (*count) {
        char **entry = field(entries, --*count * key->entry_size);
        config_free(key->keys, entry);
        free(*entry);
    }
}

void config_free(const struct config_key *keys, void *target)
{
    for (const struct config_key *key = keys; key->name; key++) {
        void **value = field(target, key->offset);
        if (key->type == CONFIG_SECTION)
            config_free(key->keys, target);
        if (key->type == CONFIG_MAP)
            map_free(key, *value, field(target, key->count_offset));
        if (key->type == CONFIG_TEXT_LIST)
            for (char **item = *value; item && *item; item++)
                free(*item);
        if (key->type == CONFIG_TEXT || key->type == CONFIG_TEXT_LIST || key->type == CONFIG_MAP)
            free(pointer_take(*value));
    }
}
