#include "cri/stream/streams.h"

#include "cri/stream/http.h"

/* Each takes two channels, which base64's form numbers with one ASCII character. */
enum { NAMED_PORTS_MAX = 32 };

struct streams *streams_open(sd_event *loop, struct rpc_peer *zoned, struct err *e)
{
    scoped_free struct streams *streams = xcalloc(1, sizeof *streams);
    *streams = (struct streams){.loop = loop, .zoned = zoned};
    TAILQ_INIT(&streams->tickets.all);
    return http_listen(streams, e) < 0 ? NULL : pointer_take(streams);
}

static char *url_for(struct streams *streams, struct ticket request, struct err *e)
{
    const char *path = ticket_issue(&streams->tickets, request, loop_now_ms(streams->loop), e);
    return path ? xasprintf("http://127.0.0.1:%u%s", streams->port, path) : NULL;
}

static int check_streams(bool input, bool output, bool error_output, bool terminal, struct err *e)
{
    if (terminal && error_output)
        return err_set(e, EINVAL, "tty and stderr cannot both be set");
    if (!input && !output && !error_output)
        return err_set(e, EINVAL, "one of stdin, stdout and stderr must be set");
    return 0;
}

static int check_exec(const Runtime__V1__ExecRequest *request, struct err *e)
{
    if (!request->n_cmd)
        return err_set(e, EINVAL, "no command was given");
    return check_streams(request->stdin, request->stdout, request->stderr, request->tty, e);
}

static int check_ports(const Runtime__V1__PortForwardRequest *request, struct err *e)
{
    if (request->n_port > NAMED_PORTS_MAX)
        return err_set(e, EINVAL, "%zu ports are over the limit of %d", request->n_port, NAMED_PORTS_MAX);
    for (size_t i = 0; i < request->n_port; i++)
        if (request->port[i] < 1 || request->port[i] > UINT16_MAX)
            return err_set(e, EINVAL, "port %d is not from 1 to 65535", request->port[i]);
    return 0;
}

char *streams_exec_url(struct streams *streams, const char *target, const Runtime__V1__ExecRequest *request,
                       struct err *e)
{
    struct ticket ticket = {(char *)target, .exec = (void *)request};
    return check_exec(request, e) < 0 ? NULL : url_for(streams, ticket, e);
}

char *streams_attach_url(struct streams *streams, const char *target,
                         const Runtime__V1__AttachRequest *request, bool stdin_once, struct err *e)
{
    if (check_streams(request->stdin, request->stdout, request->stderr, request->tty, e) < 0)
        return NULL;
    return url_for(streams,
                   (struct ticket){(char *)target, .attach = (void *)request, .stdin_once = stdin_once}, e);
}

char *streams_port_forward_url(struct streams *streams, const char *zone,
                               const Runtime__V1__PortForwardRequest *request, struct err *e)
{
    struct ticket ticket = {(char *)zone, .port_forward = (void *)request};
    return check_ports(request, e) < 0 ? NULL : url_for(streams, ticket, e);
}
