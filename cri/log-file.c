#include "cri/log-file.h"

#include <dirent.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#include "lib/file.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

#define MARK_INTERVAL (256 * KIB)

/* A batch of empty lines grows fortyfold, so it is written as it goes. */
#define WRITE_SIZE (256 * KIB)

struct buffer {
    uint8_t *data;
    size_t size, room;
};

struct log_file {
    char *path;
    int fd;
    uint64_t inode, position, taken_since_mark;
    int64_t size, offset; /* of the file, and of the next line; the lines between them are there already */
    struct buffer lines[2], records;
};

enum stream { OUTPUT, ERROR_OUTPUT };

static void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    if (!size)
        return;
    if (buffer->size + size > buffer->room)
        buffer->data = xreallocarray(buffer->data, 1, buffer->room = 2 * (buffer->size + size));
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
}

static void buffer_clear(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

static int use_file(struct log_file *log, const char *path, struct err *e)
{
    scoped_fd int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0640);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return err_sys(e, "open the log %s", path);
    fd_close(&log->fd);
    log->fd = fd_take(&fd);
    log->inode = status.st_ino;
    log->offset = status.st_size - (log->size - log->offset);
    log->size = status.st_size;
    return 0;
}

/* kubelet may have renamed it, and be about to rename it back or ask for a new one. */
static char *find_marked(const char *path, uint64_t inode)
{
    scoped_free char *copy = xstrdup(path);
    const char *parent = dirname(copy), *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    DIR *directory = opendir(parent);
    char *found = NULL;
    for (const struct dirent *entry; directory && !found && (entry = readdir(directory));)
        if (entry->d_ino == inode && text_after(entry->d_name, name) && !strstr(entry->d_name, ".gz"))
            found = xasprintf("%s/%s", parent, entry->d_name);
    if (directory)
        closedir(directory);
    return found;
}

struct log_file *log_file_new(const char *path, const Hedge__Cri__LogMark *mark)
{
    struct log_file *log = xcalloc(1, sizeof *log);
    *log = (struct log_file){.path = xstrdup(path), .fd = -1, .position = mark ? mark->position : 0};
    return log;
}

struct log_file *log_file_open(const char *path, const Hedge__Cri__LogMark *mark, struct err *e)
{
    struct log_file *log = log_file_new(path, mark);
    if (!*path)
        return log;
    scoped_free char *marked = mark ? find_marked(path, mark->inode) : NULL;
    if (use_file(log, marked ?: path, e) < 0) {
        log_file_close(&log);
    } else if (mark) {
        log->offset = marked ? MIN(mark->offset, log->size) : log->size;
        buffer_add(&log->lines[OUTPUT], mark->output_line.data, MIN(mark->output_line.len, LOG_LINE_MAX));
        buffer_add(&log->lines[ERROR_OUTPUT], mark->error_line.data, MIN(mark->error_line.len, LOG_LINE_MAX));
    }
    return log;
}

void log_file_close(struct log_file **closing)
{
    scoped_free struct log_file *log = pointer_take(*closing);
    if (!log)
        return;
    fd_close(&log->fd);
    buffer_clear(&log->lines[OUTPUT]);
    buffer_clear(&log->lines[ERROR_OUTPUT]);
    free(log->path);
}

static int write_records(struct log_file *log, struct err *e)
{
    size_t size = log->records.size, known = MIN(size, (uint64_t)(log->size - log->offset));
    log->records.size = 0;
    log->offset += (int64_t)known;
    if (known == size)
        return 0;
    if (write_all(log->fd, log->records.data + known, size - known) == 0) {
        log->size = log->offset += (int64_t)(size - known);
        return 0;
    }
    err_record_errno(e, errno, "write the log %s", log->path);
    log->taken_since_mark = MARK_INTERVAL;
    return ftruncate(log->fd, log->size) < 0 ? err_sys(e, "%s; cut it back", log->path) : -1;
}

struct prefix {
    char text[64];
    size_t size;
};

static struct prefix prefix_for(enum stream stream, uint64_t time)
{
    struct prefix prefix;
    struct tm parts;
    prefix.size = strftime(prefix.text, sizeof prefix.text, "%Y-%m-%dT%H:%M:%S",
                           gmtime_r(&(time_t){(time_t)(time / NS_PER_S)}, &parts));
    prefix.size += (size_t)snprintf(prefix.text + prefix.size, sizeof prefix.text - prefix.size, ".%09uZ %s ",
                                    (unsigned)(time % NS_PER_S), stream == OUTPUT ? "stdout" : "stderr");
    return prefix;
}

static void end_line(struct log_file *log, enum stream stream, const struct prefix *prefix, bool whole)
{
    struct buffer *line = &log->lines[stream];
    buffer_add(&log->records, prefix->text, prefix->size);
    buffer_add(&log->records, whole ? "F " : "P ", 2);
    /* As containerd does, which matters for a terminal's output. */
    buffer_add(&log->records, line->data,
               line->size - (whole && line->size && line->data[line->size - 1] == '\r'));
    buffer_add(&log->records, "\n", 1);
    line->size = 0;
}

static int take_piece(struct log_file *log, const Hedge__V1__Output *piece, struct err *e)
{
    enum stream stream = piece->kind_case == HEDGE__V1__OUTPUT__KIND_ERROR_OUTPUT ? ERROR_OUTPUT : OUTPUT;
    ProtobufCBinaryData rest = stream == OUTPUT ? piece->output : piece->error_output;
    struct prefix prefix = prefix_for(stream, piece->time);
    struct buffer *line = &log->lines[stream];
    int result = 0;
    log->taken_since_mark += rest.len + prefix.size;
    while (rest.len) {
        size_t room = LOG_LINE_MAX - line->size;
        const uint8_t *end = memchr(rest.data, '\n', MIN(rest.len, room + 1));
        size_t size = end ? (size_t)(end - rest.data) : MIN(rest.len, room);
        buffer_add(line, rest.data, size);
        size += end != NULL;
        rest = (ProtobufCBinaryData){rest.len - size, rest.data + size};
        if (end || rest.len)
            end_line(log, stream, &prefix, end != NULL);
        if (log->records.size >= WRITE_SIZE)
            result |= write_records(log, e);
    }
    return result;
}

static int flush(struct log_file *log, struct err *e)
{
    int result = write_records(log, e);
    buffer_clear(&log->records);
    return result;
}

int log_file_append(struct log_file *log, const Hedge__V1__OutputBatch *batch, struct err *e)
{
    int result = 0;
    for (size_t i = 0; i < batch->n_pieces; i++) {
        log->position = batch->pieces[i]->position;
        if (log->fd >= 0)
            result |= take_piece(log, batch->pieces[i], e);
    }
    return result | flush(log, e);
}

int log_file_finish(struct log_file *log, uint64_t time, struct err *e)
{
    for (enum stream stream = OUTPUT; stream <= ERROR_OUTPUT; stream++) {
        struct prefix prefix = prefix_for(stream, time);
        if (log->lines[stream].size)
            end_line(log, stream, &prefix, false);
    }
    return flush(log, e);
}

int log_file_reopen(struct log_file *log, struct err *e)
{
    return *log->path ? use_file(log, log->path, e) : 0;
}

uint64_t log_file_position(const struct log_file *log)
{
    return log->position;
}

bool log_file_is_mark_due(const struct log_file *log)
{
    return log->taken_since_mark >= MARK_INTERVAL;
}

Hedge__Cri__LogMark *log_file_mark(struct log_file *log)
{
    Hedge__Cri__LogMark mark = HEDGE__CRI__LOG_MARK__INIT;
    mark.position = log->position;
    mark.inode = log->inode;
    mark.offset = log->offset;
    mark.output_line = (ProtobufCBinaryData){log->lines[OUTPUT].size, log->lines[OUTPUT].data};
    mark.error_line = (ProtobufCBinaryData){log->lines[ERROR_OUTPUT].size, log->lines[ERROR_OUTPUT].data};
    log->taken_since_mark = 0;
    return message_copy(&mark);
}
