/* card-probe [fill]: prints how many bytes of the first region of its zone's card have a pattern. */
#include <glob.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/file.h"

#define PATTERN 0x5ec2e75ec2e75ec2U

int main(int argc, char **argv)
{
    (void)argv;
    scoped(globfree) glob_t found = {0};
    if (glob("/sys/bus/pci/devices/*/resource0", 0, NULL, &found) != 0)
        return EXIT_FAILURE;
    scoped_fd int fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return EXIT_FAILURE;
    volatile uint64_t *words = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (words == MAP_FAILED)
        return EXIT_FAILURE;
    size_t count = (size_t)status.st_size / sizeof *words, matches = 0;
    for (size_t i = 0; argc > 1 && i < count; i++)
        words[i] = PATTERN;
    for (size_t i = 0; i < count; i++)
        matches += words[i] == PATTERN;
    printf("%zu\n", matches * sizeof *words);
    return EXIT_SUCCESS;
}
