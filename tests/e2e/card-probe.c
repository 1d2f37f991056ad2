/* card-probe [fill]: prints how many bytes of the first region of its zone's card have a pattern. */
#include <glob.h>
#include <stdio.h>
#include <sys/mman.h>

#include "lib/file.h"

#define PATTERN 0x5ec2e75ec2e75ec2U

int main(int argc, char **argv)
{
    (void)argv;
    scoped(globfree) glob_t found = {0};
    if (glob("/sys/bus/pci/devices/*/resource", 0, NULL, &found) != 0)
        return EXIT_FAILURE;
    struct err e;
    scoped_free char *regions = file_read(AT_FDCWD, found.gl_pathv[0], 4 * KIB, NULL, &e);
    scoped_fd int fd = open("/dev/mem", O_RDWR | O_SYNC | O_CLOEXEC);
    if (!regions || fd < 0)
        return EXIT_FAILURE;
    char *rest = regions;
    uint64_t first = strtoull(rest, &rest, 16), size = strtoull(rest, &rest, 16) - first + 1;
    volatile uint64_t *words = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)first);
    if (words == MAP_FAILED)
        return EXIT_FAILURE;
    size_t count = size / sizeof *words, matches = 0;
    for (size_t i = 0; argc > 1 && i < count; i++)
        words[i] = PATTERN;
    for (size_t i = 0; i < count; i++)
        matches += words[i] == PATTERN;
    printf("%zu\n", matches * sizeof *words);
    return EXIT_SUCCESS;
}
