#include "daemon/image/channel.h"

#include <poll.h>
#include <stdio.h>

static int wait_for(struct framed *channel, short events, int cancel_fd, struct err *e)
{
    struct pollfd watched[] = {{.fd = channel->fd, .events = events}, {.fd = cancel_fd, .events = POLLIN}};
    int ready = TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), CHANNEL_SILENCE_MINUTES * 60 * 1000));
    if (ready < 0)
        return err_sys(e, "wait for a message");
    if (ready == 0)
        return err_set(e, ETIMEDOUT, "no progress for %d minutes", CHANNEL_SILENCE_MINUTES);
    return watched[1].revents ? err_set(e, ECANCELED, "cancelled") : 0;
}

int channel_send(struct framed *channel, const void *message, int cancel_fd, struct err *e)
{
    if (framed_send(channel, message, e) < 0)
        return -1;
    while (framed_backlog(channel))
        if (wait_for(channel, POLLOUT, cancel_fd, e) < 0 || framed_flush(channel, e) < 0)
            return -1;
    return 0;
}

void *channel_receive(struct framed *channel, const ProtobufCMessageDescriptor *type, int cancel_fd,
                      struct err *e)
{
    ProtobufCMessage *message = NULL;
    while (!message)
        if (wait_for(channel, POLLIN, cancel_fd, e) < 0 || framed_receive(channel, type, &message, e) < 0)
            return NULL;
    return message;
}

struct product_name product_name(const char *id, enum product product)
{
    static const char *const suffixes[PRODUCT_COUNT] = {"squashfs", "kernel", "modules", "addons"};
    struct product_name name;
    snprintf(name.text, sizeof name.text, "%s.%s", digest_hex(id), suffixes[product]);
    return name;
}

bool product_exists(const Hedge__Image__Unpacked *unpacked, enum product product)
{
    bool boots = *unpacked->kernel_version;
    const bool exists[PRODUCT_COUNT] = {true, boots, boots && unpacked->has_modules,
                                        boots && unpacked->has_addons};
    return exists[product];
}

const char *contents_blob(const Hedge__Image__Contents *contents, size_t index)
{
    if (index < 2)
        return index ? contents->id : contents->manifest_digest;
    return index - 2 < contents->n_layers ? contents->layers[index - 2] : NULL;
}
