/* zone-memory: has libxenguest copy one domain's memory. That follows tables which the domain's kernel wrote,
 * so it may crash or hang. A mere fork would not do, since Xen's libraries have locks that another thread may
 * hold. */
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <xenctrl.h>

#include "lib/confine.h"
#include "lib/file.h"
#include "tools/xen/memory/line.h"
#include "tools/xen/memory/packing.h"

#include <xenguest.h>

static const struct sock_filter permitted[] = {
    LOAD_NATIVE_CALL,       ALLOW(ioctl),      ALLOW(read),  ALLOW(write),         ALLOW(writev),
    ALLOW(recvfrom),        ALLOW(sendto),     ALLOW(brk),   ALLOW(mmap),          ALLOW(mremap),
    ALLOW(munmap),          ALLOW(madvise),    ALLOW(futex), ALLOW(clock_gettime), ALLOW(clock_nanosleep),
    ALLOW(restart_syscall), ALLOW(exit_group), NO_SUCH_CALL,
};

static struct memory_order order;
static struct memory_report outcome = {.kind = MEMORY_END};

static int report(const struct memory_report *news)
{
    int answer = -1;
    send(MEMORY_LINE_FD, news, sizeof *news, MSG_NOSIGNAL);
    if (news->kind == MEMORY_AFTER_ROUND || news->kind == MEMORY_SUSPEND)
        recv(MEMORY_LINE_FD, &answer, sizeof answer, 0);
    return answer;
}

static void drop_message(xentoollog_logger *logger, xentoollog_level level, int code, const char *context,
                         const char *format, va_list arguments)
{
    (void)logger, (void)level, (void)code, (void)context, (void)format, (void)arguments;
}

/* A first round counts the holes in its address space too. */
static void pass_on_progress(xentoollog_logger *logger, const char *context, const char *activity,
                             int percent, unsigned long done, unsigned long total)
{
    (void)logger, (void)context, (void)activity, (void)percent;
    if (order.work == MEMORY_SEND && done * XC_PAGE_SIZE <= order.memory)
        report(&(struct memory_report){MEMORY_PROGRESS, .done = done * XC_PAGE_SIZE,
                                       .total = MIN(total * XC_PAGE_SIZE, order.memory)});
}

/* It is called before each round, with the pages to send, and after it, without. */
static int decide(struct precopy_stats stats, void *unused)
{
    (void)unused;
    static uint64_t round_bytes;
    if (stats.dirty_count >= 0) {
        round_bytes = MIN((uint64_t)stats.dirty_count * XC_PAGE_SIZE, order.memory);
        return XGS_POLICY_CONTINUE_PRECOPY;
    }
    int answer = report(&(struct memory_report){MEMORY_AFTER_ROUND, .done = round_bytes});
    return answer < 0 ? XGS_POLICY_ABORT : answer ? XGS_POLICY_STOP_AND_COPY : XGS_POLICY_CONTINUE_PRECOPY;
}

static int suspend(void *unused)
{
    (void)unused;
    return order.work == MEMORY_SAVE || report(&(struct memory_report){.kind = MEMORY_SUSPEND}) == 0;
}

/* libxenguest insists on it for a PVH domain. */
static int has_no_qemu(uint32_t domain, unsigned enable, void *unused)
{
    (void)domain, (void)enable, (void)unused;
    return 0;
}

static int save(xc_interface *control)
{
    struct save_callbacks callbacks = {
        .suspend = suspend, .precopy_policy = decide, .switch_qemu_logdirty = has_no_qemu};
    return xc_domain_save(control, MEMORY_STREAM_FD, order.domain,
                          order.work == MEMORY_SEND ? XCFLAGS_LIVE : 0, &callbacks, XC_STREAM_PLAIN, -1);
}

static int restore(xc_interface *control)
{
    unsigned long store_frame = 0, console_frame = 0;
    int result = xc_domain_restore(control, MEMORY_STREAM_FD, order.domain, order.store_port, &store_frame, 0,
                                   order.console_port, &console_frame, 0, XC_STREAM_PLAIN,
                                   &(struct restore_callbacks){0}, -1);
    outcome.store_frame = store_frame;
    return result;
}

static int write_dump(xc_interface *control, void *unused, char *data, unsigned size)
{
    (void)control, (void)unused;
    return write_all(MEMORY_STREAM_FD, data, size) < 0 ? -errno : 0;
}

/* A kernel says how many pages it has, and could name each of them again and again. */
static uint64_t save_limit(void)
{
    return order.memory + order.memory / 8 + 64 * MIB;
}

static int confine(struct err *e)
{
    if (order.work == MEMORY_SAVE && confine_limit(RLIMIT_FSIZE, save_limit(), e) < 0)
        return -1;
    return confine_capabilities(0, e) < 0 ? -1 : confine_calls(permitted, COUNT_OF(permitted), e);
}

static int work(struct err *e)
{
    xentoollog_logger logger = {.vmessage = drop_message, .progress = pass_on_progress};
    xc_interface *control = xc_interface_open(&logger, &logger, 0);
    if (!control)
        return err_sys(e, "open Xen's control interface");
    if (confine(e) < 0 || (order.work == MEMORY_SAVE && packing_begin_writing(save_limit(), e) < 0) ||
        (order.work == MEMORY_RESTORE && packing_begin_reading(e) < 0))
        return -1;
    if ((order.work == MEMORY_DUMP ? xc_domain_dumpcore_via_callback(control, order.domain, NULL, write_dump)
         : order.work == MEMORY_RESTORE || order.work == MEMORY_RECEIVE ? restore(control)
                                                                        : save(control)) == 0)
        return order.work == MEMORY_SAVE ? packing_end_writing(e) : 0;
    int code = errno ?: EIO;
    const xc_error *last = xc_get_last_error(control);
    return code == ENOSPC || last->code == XC_ERROR_NONE
               ? err_code(e, code, "copy its memory")
               : err_set(e, code, "copy its memory: %s", last->message);
}

int main(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* libxenguest allocates each record of 4 MiB anew, and page faults are dear. */
    mallopt(M_MMAP_THRESHOLD, 16 * MIB);
    mallopt(M_TRIM_THRESHOLD, 32 * MIB);
    file_write_text(AT_FDCWD, "/proc/self/oom_score_adj", "1000", &(struct err){0});
    if (recv(MEMORY_LINE_FD, &order, sizeof order, 0) != sizeof order)
        return EXIT_FAILURE;
    alarm(order.limit_s);
    work(&outcome.failure);
    report(&outcome);
    return EXIT_SUCCESS;
}
