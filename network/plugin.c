#include "network/plugin.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "lib/file.h"
#include "lib/text.h"
#include "lib/units.h"
#include "network/configuration.h"
#include "network/namespace.h"

#define OUTPUT_MAX MIB
enum { CANCELLED_GRACE_MS = 10000, CANNOT_RUN = 127, QUOTED_MAX = 600 };

/* One of its two outputs. */
struct capture {
    int fd, writer;
    char *text;
    size_t size; /* what is past OUTPUT_MAX is counted, and dropped */
};

static int capture_open(struct capture *capture)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *capture = (struct capture){.fd = ends[0], .writer = ends[1], .text = xcalloc(1, OUTPUT_MAX + 1)};
    return fcntl(capture->fd, F_SETFL, O_NONBLOCK);
}

static void capture_close(struct capture *capture)
{
    fd_close(&capture->fd);
    fd_close(&capture->writer);
    free(capture->text);
}

/* One read takes all that a pipe holds. */
static void capture_read(struct capture *capture)
{
    static char dropped[64 * KIB];
    bool full = capture->size >= OUTPUT_MAX;
    ssize_t count = full ? read(capture->fd, dropped, sizeof dropped)
                         : read(capture->fd, capture->text + capture->size, OUTPUT_MAX - capture->size);
    if (count == 0)
        fd_close(&capture->fd);
    capture->size += (size_t)MAX(count, 0);
}

static _Noreturn void execute(const struct plugin_call *call, const char *path, int input, int output,
                              int errors)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_DFL);
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    scoped_free char *directories = plugin_search_path(call->settings);
    unsetenv("NOTIFY_SOCKET");
    setenv("CNI_COMMAND", call->command, true);
    setenv("CNI_CONTAINERID", call->zone, true);
    setenv("CNI_NETNS", call->namespace_path, true);
    setenv("CNI_IFNAME", CNI_INTERFACE, true);
    setenv("CNI_ARGS", call->arguments, true);
    setenv("CNI_PATH", directories, true);
    execl(path, path, NULL);
    dprintf(STDERR_FILENO, "run %s: %m", path);
    _exit(CANNOT_RUN);
}

/* Its end counts, not that of its outputs, which a process that it has started may keep open. */
static int await_end(const struct plugin_call *call, pid_t pid, struct capture *output,
                     struct capture *errors, struct err *e)
{
    scoped_fd int process = pidfd_open(pid, 0);
    if (process < 0)
        return err_sys(e, "watch it");
    uint64_t limit_ms = call->settings->network.cni_timeout, deadline = monotonic_ns() + limit_ms * NS_PER_MS;
    int client = call->client;
    for (uint64_t now; (now = monotonic_ns()) < deadline;) {
        struct pollfd watched[] = {
            {process, POLLIN, 0}, {client, POLLRDHUP, 0}, {output->fd, POLLIN, 0}, {errors->fd, POLLIN, 0}};
        poll(watched, COUNT_OF(watched), (int)howmany(deadline - now, NS_PER_MS));
        capture_read(output);
        capture_read(errors);
        if (watched[0].revents)
            return 0;
        if (watched[1].revents) {
            client = -1;
            deadline = MIN(deadline, monotonic_ns() + CANCELLED_GRACE_MS * NS_PER_MS);
        }
    }
    if (client != call->client)
        return err_set(e, ECANCELED, "it was cancelled");
    return err_set(e, ETIMEDOUT, "it did not finish within %g s (network.cni_timeout)",
                   (double)limit_ms / 1000);
}

static const char *last_words(struct capture *capture)
{
    size_t length = strlen(capture->text);
    while (length > 0 && strchr(" \r\n", capture->text[length - 1]))
        capture->text[--length] = '\0';
    return capture->text + (length > QUOTED_MAX ? length - QUOTED_MAX : 0);
}

static int explain(int status, struct capture *output, struct capture *errors, struct err *e)
{
    json_auto_t *error = json_loads(output->text, JSON_DISABLE_EOF_CHECK, NULL);
    const char *message = configuration_text(error, "msg"), *details = configuration_text(error, "details");
    if (*message)
        return err_set(e, EIO, "%s%s%s", message, *details ? "; " : "", details);
    const char *words = last_words(*last_words(errors) ? errors : output);
    return err_set(e, EIO, "%s %d%s%s", WIFSIGNALED(status) ? "it was ended by signal" : "it exited with",
                   WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status), *words ? ": " : "", words);
}

static int read_result(struct capture *output, json_t **result, struct err *e)
{
    if (output->size >= OUTPUT_MAX)
        return err_set(e, E2BIG, "its result is over the limit of %s", size_format(OUTPUT_MAX).text);
    json_auto_t *printed = json_loads(output->text, 0, NULL);
    if (!json_is_object(printed))
        return err_set(e, EPROTO, "its result is not a JSON object: \"%s\"", last_words(output));
    *result = pointer_take(printed);
    return 0;
}

static int run(const struct plugin_call *call, const char *path, const json_t *input, json_t **result,
               struct err *e)
{
    scoped_free char *text = json_dumps(input, JSON_COMPACT);
    scoped_fd int file = memfd_create("cni-input", MFD_CLOEXEC);
    scoped(capture_close) struct capture output = {.fd = -1, .writer = -1}, errors = output;
    if (!text || file < 0 || write_all(file, text, strlen(text)) < 0 || lseek(file, 0, SEEK_SET) < 0 ||
        capture_open(&output) < 0 || capture_open(&errors) < 0)
        return err_sys(e, "prepare its input and output");
    pid_t pid = fork();
    if (pid < 0)
        return err_sys(e, "start it");
    if (pid == 0)
        execute(call, path, file, output.writer, errors.writer);
    setpgid(pid, pid);
    fd_close(&output.writer);
    fd_close(&errors.writer);
    int ended = await_end(call, pid, &output, &errors, e), status = 0;
    if (ended < 0)
        kill(-pid, SIGKILL);
    waitpid(pid, &status, 0);
    if (ended < 0)
        return -1;
    if (status != 0)
        return explain(status, &output, &errors, e);
    return result ? read_result(&output, result, e) : 0;
}

int plugin_run(const struct plugin_call *call, json_t *plugin, json_t *previous, json_t **result,
               struct err *e)
{
    const char *type = configuration_text(plugin, "type");
    scoped_free char *path = plugin_find(call->settings, type, e);
    if (!path)
        return -1;
    json_auto_t *input = json_copy(plugin);
    if (previous)
        json_object_set(input, "prevResult", previous);
    if (run(call, path, input, result, e) < 0)
        return err_wrap(e, "the CNI plugin %.60s failed (%s)", type, call->command);
    return 0;
}
