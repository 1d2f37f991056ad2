#include "idm/xenstore.h"

#include "lib/file.h"
#include "lib/text.h"

static int read_exactly(int fd, void *data, size_t size, struct err *e)
{
    ssize_t count = read_full(fd, data, size);
    if (count < 0)
        return err_sys(e, "read from xenstore");
    return (size_t)count == size ? 0 : err_set(e, ECONNRESET, "xenstore closed the connection");
}

int xenstore_receive(int fd, struct xenstore_message *message, struct err *e)
{
    if (read_exactly(fd, &message->header, sizeof message->header, e) < 0)
        return -1;
    if (message->header.len > XENSTORE_PAYLOAD_MAX)
        return err_set(e, EPROTO, "xenstore sent a message of %u bytes", message->header.len);
    message->text[message->header.len] = '\0';
    return read_exactly(fd, message->text, message->header.len, e);
}

static int error_from_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(xsd_errors); i++)
        if (text_equal(name, xsd_errors[i].errstring))
            return xsd_errors[i].errnum;
    return EIO;
}

static int exchange(int fd, enum xsd_sockmsg_type type, const char *path, const char *argument,
                    size_t argument_size, struct xenstore_message *reply, bool *dropped_event, struct err *e)
{
    size_t path_size = strlen(path) + 1;
    if (path_size + argument_size > XENSTORE_PAYLOAD_MAX)
        return err_code(e, E2BIG, "xenstore %s", path);
    struct xenstore_message *request = reply;
    request->header = (struct xsd_sockmsg){.type = type, .len = (uint32_t)(path_size + argument_size)};
    memcpy(request->text, path, path_size);
    memcpy(request->text + path_size, argument, argument_size);
    if (write_all(fd, request, sizeof request->header + request->header.len) < 0)
        return err_sys(e, "write to xenstore");
    for (;; *dropped_event = true) {
        if (xenstore_receive(fd, reply, e) < 0)
            return -1;
        if (reply->header.type != XS_WATCH_EVENT)
            break;
    }
    if (reply->header.type == XS_ERROR)
        return err_code(e, error_from_name(reply->text), "xenstore %s", path);
    return 0;
}

int xenstore_request(int fd, enum xsd_sockmsg_type type, const char *path, const char *argument,
                     size_t argument_size, struct xenstore_message *reply, struct err *e)
{
    return exchange(fd, type, path, argument, argument_size, reply, &(bool){false}, e);
}

/* xenstored leaves out an event if one like it is still waiting to be sent. So an event that comes before a
 * reply may stand for a write that came after the read. */
int xenstore_read_watched(int fd, const char *path, struct xenstore_message *reply, struct err *e)
{
    for (;;) {
        bool dropped_event = false;
        int result = exchange(fd, XS_READ, path, "", 0, reply, &dropped_event, e);
        if (result == 0 || e->code != ENOENT || !dropped_event)
            return result;
    }
}
