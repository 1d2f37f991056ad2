/* Run and Attach: a client joined to a container's main process. Output comes from the log, so it does not
 * matter when the client joins, or whether it had to join again. */
#include "daemon/api/feed.h"
#include "daemon/create.h"
#include "daemon/life.h"
#include "daemon/lookup.h"
#include "daemon/process.h"
#include "daemon/quarantine.h"
#include "daemon/sleep/sleep.h"
#include "daemon/warden-link.h"
#include "lib/message.h"

struct attachment {
    struct rpc_call *call;
    struct container *container;
    struct watch watch;
    struct feed *feed;
    bool made_container, made_zone, detach;
    bool announced;

    struct connection *input;
    struct timer *input_retry;
    bool carried_input, input_ended, client_done;
};

static void attachment_end(struct attachment *attachment, const struct err *failure)
{
    rpc_finish(attachment->call, failure);
    connection_close(&attachment->input);
    timer_cancel(&attachment->input_retry);
    feed_close(&attachment->feed);
    zone_unwatch(attachment->container->zone, &attachment->watch);
    container_unref(attachment->container);
    free(attachment);
}

static void end_with_exit(struct attachment *attachment)
{
    const Hedge__V1__Container *info = attachment->container->info;
    rpc_send(attachment->call, output_of(EXIT, .exit = info->exit, .time = info->exited_at));
    attachment_end(attachment, NULL);
}

static void want_input(void *owner)
{
    struct attachment *attachment = owner;
    if (attachment->input && !connection_backlog(attachment->input) && !attachment->client_done)
        rpc_receive(attachment->call);
}

static void open_input(void *owner);

/* A new warden takes the old one's place, and the input goes on through that. */
static void on_input_lost(void *owner)
{
    struct attachment *attachment = owner;
    const struct container *container = attachment->container;
    connection_close(&attachment->input);
    if (attachment->carried_input && zone_is_live(container->zone) && !container_has_exited(container)) {
        Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
        rpc_send(attachment->call, output_of(INPUT_INTERRUPTED, .input_interrupted = &empty));
    }
    attachment->carried_input = false;
    timer_set(&attachment->input_retry, attachment->container->zone->zoned->loop, CALL_RETRY_MS, open_input,
              attachment);
}

/* The zone answers only to end the call, when there is no more use for input. */
static void on_input_answer(void *owner, const void *message)
{
    (void)message;
    struct attachment *attachment = owner;
    connection_close(&attachment->input);
}

static struct connection *call_attach(const struct container *container,
                                      const struct connection_observer *observer, void *owner)
{
    Hedge__Idm__Attach request = HEDGE__IDM__ATTACH__INIT;
    request.container = container->number;
    struct err ignored;
    return warden_call(container->zone, to_zone(ATTACH, .attach = &request), observer, owner, &ignored);
}

static void open_input(void *owner)
{
    static const struct connection_observer observer = {on_input_answer, on_input_lost, want_input};
    struct attachment *attachment = owner;
    const Hedge__V1__Process *process = attachment->container->info->process;
    if (container_has_exited(attachment->container) || !(process->open_input || process->terminal))
        return;
    struct err ignored;
    attachment->input = call_attach(attachment->container, &observer, attachment);
    if (!attachment->input)
        on_input_lost(attachment);
    else if (attachment->input_ended)
        api_relay_input(attachment->input, NULL, false, &ignored);
    want_input(attachment);
}

static void on_client_message(void *owner, const void *message)
{
    struct attachment *attachment = owner;
    const Hedge__V1__Input *input = message;
    attachment->client_done = !input;
    if (!input)
        return;
    attachment->input_ended |= input->kind_case == INPUT(DATA_END);
    if (attachment->input_retry) {
        timer_cancel(&attachment->input_retry);
        open_input(attachment);
    }
    attachment->carried_input |= input->kind_case == INPUT(DATA);
    sleep_note_use(attachment->container->zone);
    struct err e;
    if (quarantine_check(attachment->container->zone, &e) < 0 ||
        (attachment->input && api_relay_input(attachment->input, input, false, &e) < 0))
        attachment_end(attachment, &e);
    else
        want_input(attachment);
}

/* A client is told of the end only once what goes by itself has gone, so that it can use the name again. */
static bool awaits_removal(const struct attachment *attachment)
{
    const struct container *container = attachment->container;
    const struct zone *zone = container->zone;
    if (zone->stuck.code || zone->gone || zone->info->quarantine)
        return false;
    if (!container->info->started_at)
        return attachment->made_zone || !container->gone;
    if (container->info->auto_remove)
        return !container->gone && container_is_unclaimed(container);
    const struct container *other = NULL;
    TAILQ_FOREACH (other, &zone->containers, siblings)
        if (!container_has_exited(other) || !container_is_unclaimed(other))
            return false;
    return zone->info->auto_remove;
}

static void report_failed_start(struct attachment *attachment)
{
    const struct container *container = attachment->container;
    const Hedge__V1__Exit *exit = container->info->exit;
    struct err e;
    err_record(&e, container->start_errno, "%s", exit->message);
    if (exit->code == EXIT_START_FAILED)
        attachment_end(attachment, &e);
    else
        end_with_exit(attachment);
}

static void advance(void *owner)
{
    struct attachment *attachment = owner;
    const struct container *container = attachment->container;
    if (!container->info->started_at) {
        struct err refusal;
        if (container_has_exited(container) && !awaits_removal(attachment))
            report_failed_start(attachment);
        else if (container->zone->stuck.code)
            attachment_end(attachment, &container->zone->stuck);
        else if (quarantine_check(container->zone, &refusal) < 0)
            attachment_end(attachment, &refusal);
        return;
    }
    if (!attachment->announced) {
        attachment->announced = true;
        api_send_started(attachment->call, container->zone, container, container->info->started_at);
        if (attachment->detach) {
            attachment_end(attachment, NULL);
            return;
        }
        open_input(attachment);
    }
    struct err e;
    int ended = attachment->feed ? feed_pump(attachment->feed, attachment->call, &e)
                                 : container_has_exited(container);
    if (ended < 0 || (!container_has_exited(container) && !ended && container->zone->stuck.code)) {
        attachment_end(attachment, ended < 0 ? &e : &container->zone->stuck);
    } else if (ended) {
        feed_close(&attachment->feed);
        if (!awaits_removal(attachment))
            end_with_exit(attachment);
    }
}

static void on_parting_lost(void *owner)
{
    connection_close(owner);
    free(owner);
}

static void on_parting_answer(void *owner, const void *message)
{
    (void)message;
    on_parting_lost(owner);
}

/* As with `docker run -i`, a pipe to the container ends with the client that started it. The call that says
 * so has to outlive the attachment. */
static void end_input_in_parting(const struct container *container)
{
    static const struct connection_observer observer = {.received = on_parting_answer,
                                                        .lost = on_parting_lost};
    struct connection **parting = xcalloc(1, sizeof *parting);
    struct err ignored;
    *parting = call_attach(container, &observer, parting);
    if (*parting)
        api_relay_input(*parting, NULL, false, &ignored);
    else
        free(parting);
}

static void abandon_start(struct attachment *attachment)
{
    if (attachment->container->gone)
        return;
    if (attachment->made_zone)
        zone_remove(attachment->container->zone);
    else if (attachment->made_container)
        container_remove(attachment->container);
}

static void on_cancelled(void *owner)
{
    struct attachment *attachment = owner;
    const Hedge__V1__Process *process = attachment->container->info->process;
    if (!attachment->announced)
        abandon_start(attachment);
    else if (attachment->made_container && attachment->input && process->open_input && !process->terminal)
        end_input_in_parting(attachment->container);
    attachment_end(attachment, NULL);
}

static void attachment_start(struct attachment start, uint64_t after_position, bool only_new)
{
    static const struct rpc_observer observer = {on_client_message, advance, on_cancelled};
    struct attachment *attachment = xmemdup(&start, sizeof start);
    struct zone *zone = container_ref(attachment->container)->zone;
    zone_watch(zone, &attachment->watch, advance, attachment);
    rpc_observe(attachment->call, &observer, attachment);
    struct feed_options options = {.container = attachment->container,
                                   .after_position = after_position,
                                   .only_new = only_new,
                                   .follow = true,
                                   .lossless = true,
                                   .grown = advance,
                                   .owner = attachment};
    struct err e;
    if (attachment->detach || zone->removing || (attachment->feed = feed_open(zone, &options, &e))) {
        advance(attachment);
    } else {
        abandon_start(attachment);
        attachment_end(attachment, &e);
    }
}

void api_run(struct rpc_call *call, const void *message, void *service)
{
    const Hedge__V1__Input *input = message;
    if (input->kind_case != INPUT(RUN)) {
        rpc_refuse(call, EINVAL, "the first message of a run must be `run`");
        return;
    }
    const char *missing_image = NULL;
    struct err e;
    struct container *container = input->run->inherits
                                      ? create_heir(service, input->run, &e)
                                      : create_for_run(service, input->run, &missing_image, &e);
    if (container)
        attachment_start((struct attachment){.call = call,
                                             .container = container,
                                             .made_container = !input->run->inherits,
                                             .made_zone = !*input->run->zone,
                                             .detach = input->run->detach},
                         0, false);
    else if (missing_image)
        rpc_reply(call, output_of(MISSING_IMAGE, .missing_image = (char *)missing_image));
    else
        rpc_finish(call, &e);
}

void api_attach(struct rpc_call *call, const void *message, void *service)
{
    const Hedge__V1__Input *input = message;
    if (input->kind_case != INPUT(ATTACH)) {
        rpc_refuse(call, EINVAL, "the first message of an attach must be `attach`");
        return;
    }
    struct err e;
    struct container *container = lookup_container(service, input->attach->target, &e);
    if (!container) {
        rpc_finish(call, &e);
        return;
    }
    /* The only client that an earlier zoned can have left waiting is back. */
    if (TAILQ_FIRST(&container->zone->containers) == container && !TAILQ_NEXT(container, siblings))
        timer_cancel(&container->zone->client_grace);
    attachment_start((struct attachment){.call = call, .container = container}, input->attach->after_position,
                     input->attach->only_new_output);
}
