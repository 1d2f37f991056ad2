#include "lib/config-yaml.h"

#include "lib/config.h"
#include "lib/text-file.h"
#include "lib/text.h"

static void parser_open(yaml_parser_t *parser, const char *text)
{
    if (!yaml_parser_initialize(parser))
        abort();
    yaml_parser_set_input_string(parser, (const yaml_char_t *)text, strlen(text));
}

static bool is_indented_by_tab(const char *text, size_t line)
{
    for (; line > 0 && strchr(text, '\n'); line--)
        text = strchr(text, '\n') + 1;
    return text[strspn(text, " ")] == '\t';
}

static size_t line_at(const char *text, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset && text[i]; i++)
        line += text[i] == '\n';
    return line;
}

static int syntax_error(const yaml_parser_t *parser, const char *path, const char *text, struct err *e)
{
    size_t line = parser->problem_mark.line;
    if (parser->error == YAML_READER_ERROR)
        return err_set(e, EINVAL, "%s:%zu: not UTF-8 text: %s", path, line_at(text, parser->problem_offset),
                       parser->problem);
    const char *pasted = strstr(text, ":\u00a0");
    if (pasted && line_at(text, pasted - text) <= line + 1)
        return err_set(e, EINVAL, "%s:%zu: the colon is followed by a no-break space, not a plain one", path,
                       line_at(text, pasted - text));
    if (is_indented_by_tab(text, line))
        return err_set(e, EINVAL, "%s:%zu: YAML is indented with spaces, and this line has a tab", path,
                       line + 1);
    if (parser->context && parser->context_mark.line != line)
        return err_set(e, EINVAL, "%s:%zu: %s (%s from line %zu)", path, line + 1, parser->problem,
                       parser->context, parser->context_mark.line + 1);
    return err_set(e, EINVAL, "%s:%zu: %s", path, line + 1, parser->problem ?: "out of memory");
}

struct census {
    int documents, depth, aliases;
};

static int census_add(struct census *census, const yaml_event_t *event, struct err *e)
{
    yaml_event_type_t type = event->type;
    census->documents += type == YAML_DOCUMENT_START_EVENT;
    census->aliases += type == YAML_ALIAS_EVENT;
    census->depth += type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
    census->depth -= type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT;
    bool has_content = census->depth > 0 || (type == YAML_SCALAR_EVENT && event->data.scalar.length > 0);
    if (census->documents > 1 && has_content)
        return err_set(e, EINVAL, "a second YAML document starts here; remove the \"---\" before it");
    if (census->depth > CONFIG_DEPTH_MAX)
        return err_set(e, EINVAL, "nested deeper than the limit of %d levels", CONFIG_DEPTH_MAX);
    if (census->aliases > CONFIG_ALIASES_MAX)
        return err_set(e, EINVAL, "more than the limit of %d aliases", CONFIG_ALIASES_MAX);
    return 0;
}

/* libyaml's loader has no limits and stops after one document, so the events are checked first. */
static int check_events(const char *path, const char *text, struct err *e)
{
    scoped(yaml_parser_delete) yaml_parser_t parser = {0};
    parser_open(&parser, text);
    for (struct census census = {0};;) {
        scoped(yaml_event_delete) yaml_event_t event = {0};
        if (!yaml_parser_parse(&parser, &event))
            return syntax_error(&parser, path, text, e);
        if (census_add(&census, &event, e) < 0)
            return err_wrap(e, "%s:%zu", path, event.start_mark.line + 1);
        if (event.type == YAML_STREAM_END_EVENT)
            return 0;
    }
}

int config_yaml_load(const char *path, yaml_document_t *document, struct err *e)
{
    scoped_free char *text = text_file_read(path, CONFIG_BYTES_MAX, e);
    if (!text || check_events(path, text, e) < 0)
        return -1;
    scoped(yaml_parser_delete) yaml_parser_t parser = {0};
    parser_open(&parser, text);
    return yaml_parser_load(&parser, document) ? 0 : syntax_error(&parser, path, text, e);
}
