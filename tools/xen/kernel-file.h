/* A kernel's ELF file, on its way into a new domain. */
#pragma once

#include <elf.h>

#include "lib/base.h"

enum { KERNEL_SEGMENTS_MAX = 16 };

struct kernel_file {
    int fd;      /* -1 to begin with */
    void *bytes; /* a private mapping */
    size_t size;
    Elf64_Phdr segments[KERNEL_SEGMENTS_MAX];
    size_t segment_count;
};

int kernel_file_open(struct kernel_file *kernel, const char *path, struct err *e);
void kernel_file_close(struct kernel_file *kernel);

/* Leaves libxenguest, which has parsed the mapping, nothing to copy. An unusual file is left to it whole. */
void kernel_file_hide_segments(struct kernel_file *kernel);

/* Fills zeroed memory with the hidden segments, from the lowest one on. */
int kernel_file_read_segments(const struct kernel_file *kernel, char *memory, size_t size, struct err *e);
