/* A seccomp profile. */
#include "cri/seccomp/seccomp.h"
#include "tests/fuzz/fuzz.h"

bool fuzz(struct input input)
{
    struct err e;
    bool logs = false;
    ProtobufCBinaryData program = {0};
    int result = seccomp_file_program(as_file(input, "/proc/self/cwd/profile.json"), &program, &logs, &e);
    free(program.data);
    return result == 0;
}
