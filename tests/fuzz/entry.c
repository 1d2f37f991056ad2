/* What libFuzzer calls. */
#include <stdio.h>
#include <sys/mount.h>

#include "tests/fuzz/fuzz.h"

/* Mounted nowhere, so it goes with the process, and no input can fill the disk. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    scoped_fd int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
    fsconfig(context, FSCONFIG_SET_STRING, "size", "64m", 0);
    fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
    if (fchdir(fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID)) < 0) {
        fputs("cannot make a tmpfs: that needs root\n", stderr);
        exit(EXIT_FAILURE);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz((struct input){data, size});
    return 0;
}
