/* For some seconds, reloads its floating-point state and traps to Xen by turns. */
#include <stdlib.h>
#include <time.h>

enum { SECONDS = 15, RELOADS = 200 };

int main(void)
{
    static _Alignas(16) char state[512];
    __builtin_ia32_fxsave64(state);
    for (time_t end = time(NULL) + SECONDS; time(NULL) < end;) {
        for (int i = 0; i < RELOADS; i++)
            __builtin_ia32_fxrstor64(state);
        __asm__ volatile("xor %%eax, %%eax; cpuid" ::: "eax", "ebx", "ecx", "edx");
    }
    return EXIT_SUCCESS;
}
