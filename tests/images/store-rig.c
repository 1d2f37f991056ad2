/* The image store without the rest of zoned: store-rig SETTINGS SOCKET HELPER BUILTIN_DIRECTORY.
 * Serves the API, and answers each line of input with a line of JSON:
 *   find REFERENCE, kernel REFERENCE   as zoned asks when it starts a zone
 *   use ID                             the zone "web" now needs that image and no other */
#include <jansson.h>
#include <signal.h>
#include <stdio.h>

#include "daemon/image/images.h"
#include "lib/text.h"

static char used_id[1024];

static const char *user_of(const char *id, void *context)
{
    (void)context;
    return text_equal(id, used_id) ? "web" : NULL;
}

static json_t *list_json(char **list)
{
    json_t *array = json_array();
    for (; *list; list++)
        json_array_append_new(array, json_string(*list));
    return array;
}

static json_t *find_image(struct images *images, const char *reference, struct err *e)
{
    scoped(image_free) struct image image = {0};
    if (images_find(images, reference, &image, e) < 0)
        return NULL;
    return json_pack("{ss ss so so so ss ss ss}", "id", image.id, "disk", image.disk_path, "entrypoint",
                     list_json(image.entrypoint), "command", list_json(image.command), "env",
                     list_json(image.env), "user", image.user, "directory", image.directory, "stop_signal",
                     image.stop_signal);
}

static json_t *find_kernel(struct images *images, const char *reference, struct err *e)
{
    scoped(kernel_free) struct kernel kernel = {0};
    if (images_find_kernel(images, reference, &kernel, e) < 0)
        return NULL;
    return json_pack("{ss ss ss? ss?}", "version", kernel.version, "elf", kernel.elf_path, "modules",
                     kernel.modules_path, "addons", kernel.addons_path);
}

static json_t *obey(struct images *images, const char *line, struct err *e)
{
    if (text_after(line, "find "))
        return find_image(images, text_after(line, "find "), e);
    if (text_after(line, "kernel "))
        return find_kernel(images, text_after(line, "kernel "), e);
    snprintf(used_id, sizeof used_id, "%s", text_after(line, "use ") ?: "");
    images_sweep(images);
    return json_object();
}

static int on_line(sd_event_source *source, int fd, uint32_t events, void *images)
{
    (void)source, (void)fd, (void)events;
    char line[sizeof used_id];
    if (!fgets(line, sizeof line, stdin))
        exit(EXIT_SUCCESS);
    line[strcspn(line, "\n")] = '\0';
    struct err e = {0};
    json_t *answer = obey(images, line, &e) ?: json_pack("{si ss}", "errno", e.code, "error", e.text);
    json_dumpf(answer, stdout, 0);
    json_decref(answer);
    puts("");
    return fflush(stdout);
}

int main(int argc, char **argv)
{
    static struct settings settings;
    static struct images *images;
    static struct rpc_server *server;
    if (argc != 5)
        return EXIT_FAILURE;
    signal(SIGPIPE, SIG_IGN);
    struct images_options options = {
        .settings = &settings, .helper_path = argv[3], .builtin_directory = argv[4], .user_of = user_of};
    struct err e = {0};
    if (sd_event_default(&options.loop) < 0 || settings_load(&settings, argv[1], true, &e) < 0 ||
        !(images = images_open(&options, &e)) || !(server = rpc_server_new(options.loop)) ||
        rpc_server_listen(server, argv[2], &e) < 0) {
        fprintf(stderr, "%s\n", e.text);
        return EXIT_FAILURE;
    }
    images_serve(images, server);
    sd_event_add_io(options.loop, NULL, STDIN_FILENO, EPOLLIN, on_line, images);
    return sd_event_loop(options.loop);
}
