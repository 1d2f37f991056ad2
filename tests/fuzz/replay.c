/* Gives a target the files that are named, whole and cut short. Those named `sound-*` must be accepted. */
#include <stdio.h>

#include "tests/fuzz/fuzz.h"

enum { CUTS = 16 };

static bool try_front(const char *content, size_t size)
{
    scoped_free uint8_t *exact = xmemdup(content, MAX(size, 1));
    return fuzz((struct input){exact, size});
}

int main(int argc, char **argv)
{
    scoped_fd int home = open(".", O_PATH | O_CLOEXEC);
    LLVMFuzzerInitialize(&argc, &argv);
    int failures = argc < 2;
    for (int i = 1; i < argc; i++) {
        struct err e;
        size_t size = 0;
        scoped_free char *content = file_read(home, argv[i], MIB, &size, &e);
        require(content);
        bool is_sound = text_after(basename(argv[i]), "sound-");
        if (try_front(content, size) != is_sound) {
            fprintf(stderr, "%s was %s\n", argv[i], is_sound ? "refused" : "accepted");
            failures++;
        }
        for (size_t cut = 0; cut < CUTS; cut++)
            try_front(content, size * cut / CUTS);
    }
    return failures != 0;
}
