/* zone-cri's image service without the rest of it: cri-rig SETTINGS SOCKET ZONED_SOCKET.
 * A pod runs in a zone if it has a host name. Each line of input, "zoned REFERENCE" or "containerd
 * REFERENCE", asks for the image in that store as a container would, and is answered with a line of JSON in
 * due course. */
#include <jansson.h>
#include <signal.h>
#include <stdio.h>

#include "cri/image/images.h"
#include "lib/text.h"

static bool has_host_name(const struct cri *cri, const Runtime__V1__PodSandboxConfig *pod)
{
    (void)cri;
    return pod && *pod->hostname;
}

static void print_outcome(void *owner, const struct provided_image *image, const struct err *failure)
{
    (void)owner;
    json_t *answer =
        failure ? json_pack("{ss}", "error", failure->text)
                : json_pack("{ss ss ss}", "id", image->id, "tag", image->tag, "digest", image->digest);
    json_dumpf(answer, stdout, 0);
    json_decref(answer);
    puts("");
    fflush(stdout);
}

static int on_line(sd_event_source *source, int fd, uint32_t events, void *cri)
{
    (void)source, (void)fd, (void)events;
    char line[1024];
    if (!fgets(line, sizeof line, stdin))
        exit(EXIT_SUCCESS);
    line[strcspn(line, "\n")] = '\0';
    const char *for_zoned = text_after(line, "zoned ");
    image_provide(cri, for_zoned ?: text_after(line, "containerd "),
                  for_zoned ? STORE_ZONED : STORE_CONTAINERD, print_outcome, NULL);
    return 0;
}

int main(int argc, char **argv)
{
    static struct settings settings;
    static struct cri cri = {.settings = &settings};
    static struct rpc_server *server;
    if (argc != 4)
        return EXIT_FAILURE;
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    signal(SIGPIPE, SIG_IGN);
    setvbuf(stdin, NULL, _IONBF, 0);
    struct err e = {0};
    if (sd_event_default(&cri.loop) < 0 || settings_load(&settings, argv[1], true, &e) < 0 ||
        !(cri.zoned = rpc_peer_new(cri.loop, "zoned", argv[3])) ||
        (!text_equal(settings.kubernetes.containerd, NO_CONTAINERD) &&
         !(cri.containerd = rpc_peer_new(cri.loop, "containerd", settings.kubernetes.containerd))) ||
        !(server = rpc_server_new(cri.loop)) || images_serve(&cri, server, has_host_name, &e) < 0 ||
        rpc_server_listen(server, argv[2], &e) < 0) {
        fprintf(stderr, "%s\n", e.text);
        return EXIT_FAILURE;
    }
    sd_event_add_io(cri.loop, NULL, STDIN_FILENO, EPOLLIN, on_line, &cri);
    return sd_event_loop(cri.loop);
}
