#include <stdatomic.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/mailbox.h"
#include "lib/text.h"
#include "tools/zonectl/progress.h"
#include "tools/zonectl/verb.h"

enum { PIECE_SIZE = 256 * 1024 };

static struct {
    const char *tag;
    bool quiet;
} given = {.tag = ""};

static const struct option_spec options[] = {
    {'t', "tag", "NAME", option_text, &given.tag, "name the image so, not as the archive does"},
    FLAG_OPTION('q', "quiet", &given.quiet, "show no progress"),
    {0},
};

/* Static, because the sender may still be waiting for input when the server has failed. */
static struct {
    const char *label;
    int fd;
    uint64_t size;
    struct rpc_stream *stream;
    atomic_int read_error;
} upload;

static void *send_archive(void *unused)
{
    static uint8_t piece[PIECE_SIZE];
    Hedge__V1__ImportRequest request = HEDGE__V1__IMPORT_REQUEST__INIT;
    ssize_t count = 0;
    for (uint64_t sent = 0; (count = read_full(upload.fd, piece, sizeof piece)) > 0;) {
        request.data = (ProtobufCBinaryData){(size_t)count, piece};
        progress_update(upload.label, "Sending", sent += (uint64_t)count, upload.size);
        if (!rpc_stream_send(upload.stream, &request))
            return unused;
    }
    if (count < 0) {
        upload.read_error = errno;
        rpc_stream_cancel(upload.stream);
    } else {
        rpc_stream_send(upload.stream, NULL);
    }
    return unused;
}

static int open_archive(const char *path, struct err *e)
{
    bool piped = text_equal(path, "-");
    struct stat status;
    upload.label = piped ? "standard input" : path;
    upload.fd = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (upload.fd < 0 || fstat(upload.fd, &status) < 0)
        return err_sys(e, "open %s", upload.label);
    if (S_ISDIR(status.st_mode))
        return err_set(e, EISDIR, "%s is a directory; pack it: tar -C %s -c . | zonectl image import -", path,
                       path);
    if (isatty(upload.fd))
        return err_set(e, EINVAL, "%s is a terminal, not an archive", upload.label);
    upload.size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    return 0;
}

static int import(char **operands, struct err *e)
{
    if (given.quiet)
        progress_silence();
    Hedge__V1__ImportRequest first = HEDGE__V1__IMPORT_REQUEST__INIT;
    first.tag = (char *)given.tag;
    if (open_archive(operands[0], e) < 0 || !(upload.stream = api_open(IMAGES, "Import", &first, true, e)) ||
        thread_start(send_archive, NULL, e) < 0)
        return -1;
    scoped_message Hedge__V1__ImageProgress *result = progress_follow(upload.stream, e);
    progress_silence();
    if (!result)
        return upload.read_error ? err_code(e, upload.read_error, "read %s", upload.label) : -1;
    print_image_names(result);
    return 0;
}

const struct verb image_import_verb = {
    .name = "image import",
    .summary = "Load an OCI or \"docker save\" archive",
    .details = "FILE is - for standard input.",
    .syntax = {.options = options,
               .docker_only = "-c --change -m --message --platform",
               .operands = "FILE",
               .least = 1,
               .most = 1},
    .run = import,
};
