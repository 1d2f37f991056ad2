/* libxenguest would copy the kernel from a mapping of its file. In a PV root zone each mapped page traps to
 * Xen twice, so it gets only to parse that mapping, and we read the segments straight into the domain. */
#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tools/xen/kernel-file.h"

int kernel_file_open(struct kernel_file *kernel, const char *path, struct err *e)
{
    struct stat status;
    if ((kernel->fd = open(path, O_RDONLY | O_CLOEXEC)) < 0 || fstat(kernel->fd, &status) < 0)
        return err_sys(e, "open %s", path);
    kernel->size = (size_t)status.st_size;
    void *bytes = mmap(NULL, kernel->size, PROT_READ | PROT_WRITE, MAP_PRIVATE, kernel->fd, 0);
    if (bytes == MAP_FAILED)
        return err_sys(e, "map %s", path);
    kernel->bytes = bytes;
    return 0;
}

void kernel_file_close(struct kernel_file *kernel)
{
    if (kernel->bytes)
        munmap(kernel->bytes, kernel->size);
    fd_close(&kernel->fd);
}

void kernel_file_hide_segments(struct kernel_file *kernel)
{
    Elf64_Ehdr *header = kernel->bytes;
    if (kernel->size < sizeof *header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_phentsize != sizeof(Elf64_Phdr) ||
        header->e_phnum > KERNEL_SEGMENTS_MAX || header->e_phoff > kernel->size ||
        kernel->size - header->e_phoff < header->e_phnum * sizeof(Elf64_Phdr))
        return;
    kernel->segment_count = header->e_phnum;
    memcpy(kernel->segments, (char *)header + header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
    header->e_phnum = 0;
}

static bool is_loaded(const Elf64_Phdr *segment)
{
    return segment->p_type == PT_LOAD && segment->p_flags & (PF_R | PF_W | PF_X);
}

int kernel_file_read_segments(const struct kernel_file *kernel, char *memory, size_t size, struct err *e)
{
    const Elf64_Phdr *end = kernel->segments + kernel->segment_count;
    uint64_t lowest = UINT64_MAX;
    for (const Elf64_Phdr *segment = kernel->segments; segment < end; segment++)
        lowest = is_loaded(segment) ? MIN(lowest, segment->p_paddr) : lowest;
    for (const Elf64_Phdr *segment = kernel->segments; segment < end; segment++) {
        if (!is_loaded(segment))
            continue;
        uint64_t at = segment->p_paddr - lowest;
        if (at > size || segment->p_filesz > size - at)
            return err_set(e, ENOEXEC, "a segment of the kernel is larger in the file than in memory");
        ssize_t got = pread(kernel->fd, memory + at, segment->p_filesz, (off_t)segment->p_offset);
        if (got < 0)
            return err_sys(e, "read the kernel");
        if ((size_t)got != segment->p_filesz)
            return err_set(e, ENOEXEC, "the kernel's file is cut short");
    }
    return 0;
}
