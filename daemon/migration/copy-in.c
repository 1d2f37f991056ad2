#include "daemon/checkpoint/archive.h"
#include "daemon/migration/copy.h"
#include "lib/file.h"
#include "lib/text.h"

void copy_writer_close(struct copy_writer *writer)
{
    if (writer->path)
        fd_close(&writer->fd);
    free(pointer_take(writer->path));
}

static int open_file(struct copy_writer *writer, const char *path, bool is_log, struct err *e)
{
    if (writer->path && text_equal(writer->path, path))
        return 0;
    copy_writer_close(writer);
    scoped_free char *directory = xstrndup(path, (size_t)(strrchr(path, '/') - path));
    if (dir_make(directory, 0700, e) < 0)
        return -1;
    scoped_fd int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    if (size < 0 || (is_log && writer->owner && fchown(fd, writer->owner, writer->owner) < 0))
        return err_sys(e, "open %s", path);
    writer->path = xstrdup(path), writer->fd = fd_take(&fd), writer->size = (uint64_t)size;
    return 0;
}

static bool is_sound(const Hedge__Migration__Piece *piece)
{
    return piece->file && piece->file->kind != FILE_KIND(MEMORY) && piece->file_size <= COPY_FILE_MAX &&
           piece->offset <= piece->file_size &&
           MAX(piece->data.len, piece->zeros) <= piece->file_size - piece->offset;
}

int copy_write(struct copy_writer *writer, const Hedge__Migration__Piece *piece, struct err *e)
{
    scoped_free char *path = is_sound(piece) ? archive_file_path(writer->directory, piece->file) : NULL;
    if (!path)
        return err_set(e, EBADMSG, "a piece of a file is out of place");
    if (piece->is_removed) {
        copy_writer_close(writer);
        return unlink(path) < 0 && errno != ENOENT ? err_sys(e, "remove %s", path) : 0;
    }
    if (open_file(writer, path, piece->file->kind == FILE_KIND(LOG), e) < 0)
        return -1;
    off_t offset = (off_t)piece->offset;
    if ((writer->size != piece->file_size && ftruncate(writer->fd, (off_t)piece->file_size) < 0) ||
        (piece->zeros && fallocate(writer->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
                                   (off_t)piece->zeros) < 0) ||
        (piece->data.len && (lseek(writer->fd, offset, SEEK_SET) < 0 ||
                             write_all(writer->fd, piece->data.data, piece->data.len) < 0)))
        return err_sys(e, "write %s", path);
    writer->size = piece->file_size;
    return 0;
}
