/* Linked into the sanitized daemons. */
#include <pthread.h>

const char *__asan_default_options(void);

/* The search for leaks needs ptrace, which their units forbid. The root zone has little memory to spare. */
const char *__asan_default_options(void)
{
    return "detect_leaks=0:quarantine_size_mb=2:thread_local_quarantine_size_kb=64:malloc_context_size=0";
}

void lock_allocator(void) __asm__("_ZN6__asan18asan_mz_force_lockEv");
void unlock_allocator(void) __asm__("_ZN6__asan20asan_mz_force_unlockEv");

/* Unlike glibc's, GCC 12's allocator lets a child inherit a lock that another thread held. */
__attribute__((constructor)) static void make_fork_safe(void)
{
    pthread_atfork(lock_allocator, unlock_allocator, unlock_allocator);
}
