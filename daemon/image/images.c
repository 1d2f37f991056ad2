#include "daemon/image/internal.h"
#include "lib/message.h"

static int on_loop_started(sd_event_source *source, void *images)
{
    (void)source;
    images_sweep(images);
    return 0;
}

struct images *images_open(const struct images_options *options, struct err *e)
{
    scoped_free struct images *images = xcalloc(1, sizeof *images);
    images->options = *options;
    TAILQ_INIT(&images->transfers);
    if (store_open(&images->store, options->settings->state_directory, e) < 0 ||
        !(images->mailbox = mailbox_new(options->loop, e))) {
        err_prepend(e, "open the image store");
        return NULL;
    }
    builtin_import_all(images);
    /* The caller's strings need not outlive this call. */
    images->options.helper_path = xstrdup(options->helper_path);
    images->options.builtin_directory = NULL;
    /* Deferred, because which images are in use may not be known yet. */
    int result = sd_event_add_defer(options->loop, NULL, on_loop_started, images);
    if (result < 0) {
        err_record_errno(e, -result, "open the image store");
        return NULL;
    }
    return pointer_take(images);
}

static char **list_copy(char **items, size_t count)
{
    char **copy = xcalloc(count + 1, sizeof *copy);
    for (size_t i = 0; i < count; i++)
        copy[i] = xstrdup(items[i]);
    return copy;
}

static void list_free(char **list)
{
    for (char **item = list; item && *item; item++)
        free(*item);
    free(list);
}

static char *product_path(const struct images *images, const char *id, const Hedge__Image__Unpacked *unpacked,
                          enum product product)
{
    if (!product_exists(unpacked, product))
        return NULL;
    return xasprintf("%s/unpacked/%s", images->store.directory, product_name(id, product).text);
}

static Hedge__Image__Unpacked *look_up(struct images *images, const char *reference, struct match *match,
                                       struct err *e)
{
    return catalog_match(images, reference, match, e) < 0 ? NULL : catalog_unpacked(images, match->id, e);
}

int images_find(struct images *images, const char *reference, struct image *image, struct err *e)
{
    *image = (struct image){0};
    struct match match;
    scoped_message Hedge__Image__Unpacked *unpacked = look_up(images, reference, &match, e);
    if (!unpacked)
        return -1;
    *image = (struct image){
        .id = xstrdup(match.id),
        .disk_path = product_path(images, match.id, unpacked, PRODUCT_DISK),
        .disk_digest = xstrdup(unpacked->disk_digest),
        .entrypoint = list_copy(unpacked->entrypoint, unpacked->n_entrypoint),
        .command = list_copy(unpacked->command, unpacked->n_command),
        .env = list_copy(unpacked->env, unpacked->n_env),
        .user = xstrdup(unpacked->user),
        .directory = xstrdup(unpacked->directory),
        .stop_signal = xstrdup(unpacked->stop_signal),
    };
    return 0;
}

int images_find_kernel(struct images *images, const char *reference, struct kernel *kernel, struct err *e)
{
    *kernel = (struct kernel){0};
    struct match match;
    scoped_message Hedge__Image__Unpacked *unpacked = look_up(images, reference, &match, e);
    if (!unpacked)
        return -1;
    if (!product_exists(unpacked, PRODUCT_KERNEL))
        return err_set(e, EINVAL, "%s %s", reference, unpacked->kernel_problem);
    *kernel = (struct kernel){
        .id = xstrdup(match.id),
        .version = xstrdup(unpacked->kernel_version),
        .elf_path = product_path(images, match.id, unpacked, PRODUCT_KERNEL),
        .modules_path = product_path(images, match.id, unpacked, PRODUCT_MODULES),
        .addons_path = product_path(images, match.id, unpacked, PRODUCT_ADDONS),
        .is_elastic = unpacked->is_elastic,
        .lacks_pvh = unpacked->lacks_pvh,
    };
    return 0;
}

void image_free(struct image *image)
{
    free(image->id);
    free(image->disk_path);
    free(image->disk_digest);
    list_free(image->entrypoint);
    list_free(image->command);
    list_free(image->env);
    free(image->user);
    free(image->directory);
    free(image->stop_signal);
    *image = (struct image){0};
}

void kernel_free(struct kernel *kernel)
{
    free(kernel->id);
    free(kernel->version);
    free(kernel->elf_path);
    free(kernel->modules_path);
    free(kernel->addons_path);
    *kernel = (struct kernel){0};
}

void images_use_settings(struct images *images, const struct settings *settings)
{
    images->options.settings = settings;
}
