/* Runs zone-memory. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/file.h"
#include "lib/spawn.h"
#include "tools/xen/internal.h"
#include "tools/xen/memory/line.h"

#define DUMP_PIECE (256 * KIB)

struct copier {
    struct memory_order order;
    const struct xen_sender *sender; /* for MEMORY_SEND */
    pid_t pid;
    int line;
    struct memory_report last;
};

/* It has let go of the domain once this returns. */
static void copier_end(struct copier *copier)
{
    if (copier->pid > 0 && kill(copier->pid, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(copier->pid, NULL, 0));
    copier->pid = 0;
    fd_close(&copier->line);
}
#define scoped_copier scoped(copier_end) struct copier

static int start(struct copier *copier, const struct xen *xen, int stream, struct err *e)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(e, "make a socket");
    scoped_fd int theirs = ends[1];
    copier->line = ends[0];
    if (send(copier->line, &copier->order, sizeof copier->order, MSG_NOSIGNAL) < 0)
        return err_sys(e, "write to a socket");
    int fds[] = {[MEMORY_STREAM_FD] = stream, [MEMORY_LINE_FD] = theirs};
    struct helper_launch launch = {xen->copier_path, (char *[]){"zone-memory", NULL}, (char *[]){NULL}, fds,
                                   .fd_count = COUNT_OF(fds)};
    copier->pid = spawn_helper(&launch, e);
    return copier->pid < 0 ? -1 : 0;
}

static int answer(const struct copier *copier, struct err *e)
{
    const struct xen_sender *sender = copier->sender;
    const struct memory_report *report = &copier->last;
    if (report->kind == MEMORY_PROGRESS) {
        sender->progress(sender->context, report->done, report->total);
        return 0;
    }
    int verdict = report->kind == MEMORY_SUSPEND ? sender->suspend(sender->context, e)
                                                 : sender->after_round(sender->context, report->done, e);
    if (verdict < 0)
        return -1;
    send(copier->line, &verdict, sizeof verdict, MSG_NOSIGNAL);
    return report->kind == MEMORY_SUSPEND ? sender->meanwhile(sender->context, e) : 0;
}

static int await_outcome(struct copier *copier, struct err *e)
{
    const struct memory_report *last = &copier->last;
    while (TEMP_FAILURE_RETRY(recv(copier->line, &copier->last, sizeof *last, 0)) == sizeof *last) {
        if (last->kind == MEMORY_END)
            return last->failure.code ? err_set(e, last->failure.code, "%.900s", last->failure.text) : 0;
        if (copier->sender && answer(copier, e) < 0)
            return -1;
    }
    siginfo_t end = {0};
    TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)copier->pid, &end, WEXITED | WNOWAIT));
    return end.si_status == SIGALRM
               ? err_set(e, ETIMEDOUT, "the copying of its memory took more than %u s", copier->order.limit_s)
               : err_set(e, EIO, "the copying of its memory crashed");
}

static int run(struct copier *copier, const struct xen *xen, int stream, struct err *e)
{
    return start(copier, xen, stream, e) < 0 ? -1 : await_outcome(copier, e);
}

void xen_use_copier(struct xen *xen, const char *path)
{
    xen->copier_path = path;
}

unsigned xen_stream_limit_s(uint64_t memory)
{
    return 60 + (unsigned)(memory / (4 * MIB));
}

int xen_save_domain(struct xen *xen, uint32_t domain, uint64_t memory, int file, struct err *e)
{
    scoped_copier copier = {{MEMORY_SAVE, domain, memory, .limit_s = xen_stream_limit_s(memory)}, .line = -1};
    return run(&copier, xen, file, e);
}

static struct copier filler(enum memory_work work, const struct xen_built_domain *built, unsigned limit_s)
{
    return (struct copier){{work, built->id, 0, built->store_port, built->console_port, limit_s}, .line = -1};
}

static int end_filling(struct xen *xen, const struct xen_built_domain *built, const struct copier *copier,
                       int result, struct err *e)
{
    xc_domain_claim_pages(xen->control, built->id, 0);
    return result < 0
               ? -1
               : store_introduce(xen->store, built->id, copier->last.store_frame, built->store_port, e);
}

int xen_restore_domain(struct xen *xen, const struct xen_built_domain *built, int file, unsigned limit_s,
                       xen_meanwhile *meanwhile, const void *context, struct err *e)
{
    scoped_copier copier = filler(MEMORY_RESTORE, built, limit_s);
    int result = start(&copier, xen, file, e) < 0 || meanwhile(context, built->id, e) < 0
                     ? -1
                     : await_outcome(&copier, e);
    return end_filling(xen, built, &copier, result, e);
}

int xen_receive_domain(struct xen *xen, const struct xen_built_domain *built, int socket, unsigned limit_s,
                       struct err *e)
{
    scoped_copier copier = filler(MEMORY_RECEIVE, built, limit_s);
    return end_filling(xen, built, &copier, run(&copier, xen, socket, e), e);
}

void xen_stop_tracking(struct xen *xen, uint32_t domain)
{
    xc_shadow_control(xen->control, domain, XEN_DOMCTL_SHADOW_OP_OFF, NULL, 0);
}

int xen_send_domain(struct xen *xen, uint32_t domain, int socket, const struct xen_sender *sender,
                    struct err *e)
{
    struct xen_domain found;
    if (xen_find_domain(xen, domain, &found, e) < 0)
        return -1;
    struct copier copier = {
        {MEMORY_SEND, domain, found.memory, .limit_s = sender->limit_s}, sender, .line = -1};
    int result = run(&copier, xen, socket, e);
    copier_end(&copier);
    if (result < 0)
        xen_stop_tracking(xen, domain);
    return result;
}

int xen_dump_domain(struct xen *xen, uint32_t domain, xen_dump_writer *write, void *context, struct err *e)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return err_sys(e, "make a pipe");
    scoped_fd int dump = ends[0];
    scoped_copier copier = {{MEMORY_DUMP, .domain = domain}, .line = -1};
    fcntl(dump, F_SETPIPE_SZ, DUMP_PIECE); /* only for speed */
    int result = start(&copier, xen, ends[1], e);
    close(ends[1]);
    scoped_free uint8_t *piece = xcalloc(1, DUMP_PIECE);
    for (ssize_t size = 0; result == 0 && (size = read_full(dump, piece, DUMP_PIECE));)
        result = size < 0 ? err_sys(e, "read the dump") : write(context, piece, (size_t)size, e);
    return result < 0 ? -1 : await_outcome(&copier, e);
}
