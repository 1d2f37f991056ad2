#include "daemon/image/reference.h"
#include "lib/text.h"
#include "lib/units.h"
#include "tools/zonectl/format.h"
#include "tools/zonectl/json.h"
#include "tools/zonectl/table.h"
#include "tools/zonectl/verb.h"

static struct {
    bool quiet, whole, json;
} given;

static const struct option_spec options[] = {
    FLAG_OPTION('q', "quiet", &given.quiet, "print only ids"),
    FLAG_OPTION(0, "no-trunc", &given.whole, "do not shorten ids"),
    FORMAT_OPTIONS(&given.json),
    {0},
};

static char *shown_id(const Hedge__V1__Image *image)
{
    return given.whole ? xstrdup(image->id)
                       : xasprintf("%.12s", text_after(image->id, "sha256:") ?: image->id);
}

static void add_row(struct table *table, const Hedge__V1__Image *image, const char *name)
{
    struct err ignored;
    struct reference reference;
    bool named = reference_parse(name, &reference, &ignored) == 0;
    scoped_free char *id = shown_id(image);
    table_add(table, "%s", named ? reference_short_repository(&reference).text : "<none>");
    table_add(table, "%s", named && *reference.tag ? reference.tag : "<none>");
    table_add(table, "%s", id);
    table_add(table, "%s ago", format_age(image->stored_at, realtime_ns()).text);
    table_add(table, "%s", size_format(image->disk_bytes).text);
    table_add(table, "%s", image->kernel_version);
}

static void list_as_table(const Hedge__V1__ImageList *list)
{
    scoped(table_free) struct table table =
        table_make((const char *[]){"REPOSITORY", "TAG", "IMAGE ID", "STORED", "SIZE", "KERNEL", NULL});
    for (size_t i = 0; i < list->n_images; i++) {
        const Hedge__V1__Image *image = list->images[i];
        if (image->n_names == 0)
            add_row(&table, image, "");
        for (size_t n = 0; n < image->n_names; n++)
            add_row(&table, image, image->names[n]);
    }
    table_print(&table);
}

static void list_ids(const Hedge__V1__ImageList *list)
{
    for (size_t i = 0; i < list->n_images; i++) {
        scoped_free char *id = shown_id(list->images[i]);
        say_line("%s", id);
    }
}

static void list_as_json(const Hedge__V1__ImageList *list)
{
    json_t *images = json_array();
    for (size_t i = 0; i < list->n_images; i++)
        json_array_append_new(images, message_json(list->images[i]));
    print_json(images);
}

static int ls(char **operands, struct err *e)
{
    (void)operands;
    if (given.quiet && given.json)
        return err_set(e, EINVAL, "-q and -o json exclude each other");
    Hedge__V1__ListImagesRequest request = HEDGE__V1__LIST_IMAGES_REQUEST__INIT;
    scoped_message Hedge__V1__ImageList *list = api_call(IMAGES, "List", &request, e);
    if (!list)
        return -1;
    (given.json ? list_as_json : given.quiet ? list_ids : list_as_table)(list);
    return 0;
}

const struct verb image_ls_verb = {
    .name = "image ls",
    .aliases = {"images", "image list"},
    .summary = "List the node's images",
    .syntax = {.options = options, .docker_only = "-a --all -f --filter --digests"},
    .run = ls,
};
