#include "daemon/disk/scratch.h"

#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include "lib/file.h"
#include "lib/units.h"

enum { BLOCK = 4096 };

/* With less than this free, a container would only meet I/O errors that do not say why. */
#define FREE_SPACE_LEAST (32 * MIB)

struct run {
    off_t offset;
    size_t size;
    uint8_t *data;
};

struct scratch_template {
    uint64_t size;
    struct run *runs;
    size_t run_count;
};

static int format(int file, bool journalled, struct err *e)
{
    char *argv[] = {"mke2fs",
                    "-qF",
                    "-text4",
                    "-b4096",
                    "-I256",
                    "-i16384",
                    "-m0",
                    "-O^resize_inode,sparse_super2",
                    journalled ? "-Jsize=4" : "-O^has_journal",
                    "-Enum_backup_sb=0,lazy_itable_init=1,lazy_journal_init=1,nodiscard",
                    "/proc/self/fd/3",
                    NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, file, 3);
    pid_t child = 0;
    int status = 0, result = posix_spawnp(&child, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (result != 0)
        return err_code(e, result, "run mke2fs");
    if (waitpid(child, &status, 0) < 0 || status != 0)
        return err_set(e, EIO, "mke2fs failed");
    return 0;
}

static void template_add(struct scratch_template *template, off_t offset, const uint8_t *block)
{
    struct run *run = template->run_count ? &template->runs[template->run_count - 1] : NULL;
    if (!run || run->offset + (off_t)run->size != offset) {
        template->runs = xreallocarray(template->runs, template->run_count + 1, sizeof *run);
        run = &template->runs[template->run_count++];
        *run = (struct run){.offset = offset};
    }
    run->data = xreallocarray(run->data, 1, run->size + BLOCK);
    memcpy(run->data + run->size, block, BLOCK);
    run->size += BLOCK;
}

struct scratch_template *scratch_template_make(uint64_t size, bool journalled, struct err *e)
{
    size -= size % BLOCK;
    scoped_fd int file = memfd_create("scratch", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, (off_t)size) < 0) {
        err_record_errno(e, errno, "make a file for mke2fs");
        return NULL;
    }
    if (format(file, journalled, e) < 0)
        return NULL;
    struct scratch_template *template = xcalloc(1, sizeof *template);
    template->size = size;
    static const uint8_t zeros[BLOCK];
    uint8_t block[BLOCK];
    for (off_t at = 0; (at = lseek(file, at, SEEK_DATA)) >= 0 && pread(file, block, BLOCK, at) == BLOCK;
         at += BLOCK)
        if (memcmp(block, zeros, BLOCK) != 0)
            template_add(template, at, block);
    return template;
}

int scratch_create(const struct scratch_template *template, const char *path, struct err *e)
{
    /* A new file, since a loop device may still hold one that an interrupted start left. */
    unlink(path);
    scoped_fd int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct statvfs space;
    if (file < 0 || ftruncate(file, (off_t) template->size) < 0 || fstatvfs(file, &space) < 0)
        return err_sys(e, "create %s", path);
    if (space.f_bfree * space.f_frsize < FREE_SPACE_LEAST)
        return err_code(e, ENOSPC, "a container needs %s free for %s", size_format(FREE_SPACE_LEAST).text,
                        path);
    for (const struct run *run = template->runs; run < template->runs + template->run_count; run++)
        if (lseek(file, run->offset, SEEK_SET) < 0 || write_all(file, run->data, run->size) < 0)
            return err_sys(e, "write %s", path);
    return fd_take(&file);
}
