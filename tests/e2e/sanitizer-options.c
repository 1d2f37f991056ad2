/* Linked into the sanitized daemons. */
const char *__asan_default_options(void);

/* The search for leaks needs ptrace, which their units forbid. The root zone has little memory to spare. */
const char *__asan_default_options(void)
{
    return "detect_leaks=0:quarantine_size_mb=2:thread_local_quarantine_size_kb=64:malloc_context_size=0";
}
