#include "orchestrator/gpus/wipe.h"

#include <signal.h>

#include "lib/file.h"
#include "lib/log-entry.h"
#include "lib/message.h"
#include "lib/text.h"
#include "orchestrator/daemons.h"
#include "orchestrator/last-words.h"
#include "orchestrator/orchestrator.h"

enum { WIPE_TIMEOUT_MS = 10 * 60 * 1000, LOOK_AGAIN_S = 1 };

static void *ask(const struct settings *settings, const char *method, const void *request, struct err *e)
{
    return daemon_ask_zoned(settings, method, request, daemon_patience_ms(settings), e);
}

static bool has_stopped(const Hedge__V1__Zone *zone)
{
    return zone->state == HEDGE__V1__ZONE__STATE__STOPPED;
}

static void await_stop(const struct settings *settings, char *id)
{
    Hedge__V1__Target target = HEDGE__V1__TARGET__INIT;
    target.target = id;
    struct err gone;
    for (Hedge__V1__Zone *zone; (zone = ask(settings, "Get", &target, &gone)); sleep(LOOK_AGAIN_S)) {
        bool is_over = has_stopped(zone);
        message_free(zone);
        if (is_over)
            return;
    }
}

static int follow(struct rpc_stream *stream, struct err *e)
{
    struct last_words words = {""};
    for (;;) {
        scoped_message Hedge__V1__Output *output = NULL;
        int received = rpc_stream_receive(stream, &output, e);
        if (received <= 0)
            return received < 0 ? -1 : err_set(e, EIO, "its wiper has ended without a result");
        if (output->kind_case == HEDGE__V1__OUTPUT__KIND_MISSING_IMAGE)
            return err_set(e, ENOENT, "the image %s is missing; pull or import it", output->missing_image);
        if (output->kind_case == HEDGE__V1__OUTPUT__KIND_EXIT)
            return output->exit->code == 0
                       ? 0
                       : err_set(e, EIO, "its wiper exited with %u: %s", output->exit->code,
                                 *output->exit->message ? output->exit->message : words.text);
        for (size_t i = 0; output->kind_case == HEDGE__V1__OUTPUT__KIND_BATCH && i < output->batch->n_pieces;
             i++)
            last_words_note(&words, output->batch->pieces[i]);
    }
}

static int run_wiper(const struct settings *settings, const struct gpu_settings *gpu, char *name,
                     struct err *e)
{
    struct rpc_client *client = daemon_connect_zoned(settings, e);
    if (!client)
        return err_set(e, ENOTCONN, "zoned does not answer");
    struct pci_address address = gpu_address(gpu);
    Hedge__V1__RunRequest request = HEDGE__V1__RUN_REQUEST__INIT;
    request.name = name, request.image = gpu->wiper, request.kernel = gpu->kernel, request.mode = "pv";
    request.memory_bytes = gpu->wiper_memory;
    request.devices = &(char *){address.text}, request.n_devices = 1;
    request.privileged = request.is_wiper = true;
    /* One that is asked to stop might exit with 0. */
    request.stop_signal = SIGKILL;
    Hedge__V1__Input input = HEDGE__V1__INPUT__INIT;
    input.kind_case = HEDGE__V1__INPUT__KIND_RUN, input.run = &request;
    scoped_stream struct rpc_stream *stream =
        rpc_stream_open(client, &hedge__v1__zones__descriptor, "Run", &input, false);
    rpc_stream_set_timeout(stream, WIPE_TIMEOUT_MS);
    int result = follow(stream, e);
    rpc_client_close(client);
    return result;
}

static int note_failure(const struct settings *settings, const char *address, struct err *e)
{
    /* That says nothing about the card. */
    if (e->code == ENOTCONN)
        return -1;
    scoped_free char *mark = gpu_failure_mark(settings, address);
    log_entry(LOG_ERR, log_fields("HEDGE_EVENT", "gpu.wipe_failed", "HEDGE_GPU", address),
              "wipe the GPU %s: %s", address, text_make_printable(e->text));
    file_replace(mark, e->text, strlen(e->text), 0600, e);
    return -1;
}

static int wipe(const struct settings *settings, const struct gpu_settings *gpu, char *name, struct err *e)
{
    struct pci_address address = gpu_address(gpu);
    scoped_free char *wiped = gpu_wiped_mark(settings, address.text),
                     *failed = gpu_failure_mark(settings, address.text);
    int result = run_wiper(settings, gpu, name, e);
    /* Under other settings, a pod may have had the card since. */
    if (result == 0 && settings == current_settings)
        result =
            tree_remove(failed, e) < 0 ? -1 : file_replace(wiped, gpu->wiper, strlen(gpu->wiper), 0600, e);
    struct err left_to_the_next_wipe;
    if (result == 0 || e->code != EEXIST)
        daemon_remove_zone(settings, name, &left_to_the_next_wipe);
    if (result < 0)
        return note_failure(settings, address.text, e);
    log_entry(LOG_INFO, log_fields("HEDGE_EVENT", "gpu.wiped", "HEDGE_GPU", address.text), "wiped the GPU %s",
              address.text);
    return 0;
}

int wipe_advance(const struct settings *settings, const struct gpu_settings *gpu, struct err *e)
{
    struct pci_address address = gpu_address(gpu);
    scoped_free char *name = xasprintf("wiper-%s", address.text);
    for (char *colon = name; (colon = strchr(colon, ':'));)
        *colon = '-';
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    scoped_message Hedge__V1__ZoneList *list = ask(settings, "List", &empty, e);
    if (!list)
        return err_set(e, ENOTCONN, "zoned does not answer");
    for (size_t i = 0; i < list->n_zones; i++) {
        const Hedge__V1__Zone *zone = list->zones[i];
        if (!text_is_among(address.text, zone->devices, zone->n_devices))
            continue;
        if (text_equal(zone->name, name))
            return daemon_remove_zone(settings, zone->id, e) < 0 ? note_failure(settings, address.text, e)
                                                                 : 0;
        if (!has_stopped(zone)) {
            await_stop(settings, zone->id);
            return 0;
        }
    }
    return wipe(settings, gpu, name, e);
}
