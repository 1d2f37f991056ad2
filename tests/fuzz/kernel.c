/* A kernel image's files, as the image helper, the toolstack and the profiler read them. */
#include "daemon/image/helper/kernel.h"
#include "daemon/symbols.h"
#include "tests/fuzz/fuzz.h"
#include "tools/xen/kernel-file.h"

static bool load(const char *path)
{
    static char memory[64 * KIB];
    struct err e;
    scoped(kernel_file_close) struct kernel_file kernel = {.fd = -1};
    if (kernel_file_open(&kernel, path, &e) < 0)
        return false;
    kernel_file_hide_segments(&kernel);
    return kernel_file_read_segments(&kernel, memory, sizeof memory, &e) == 0;
}

static void name_a_stack(const char *path)
{
    struct err e;
    scoped(symbols_free) struct symbols symbols = {0};
    struct stack stack = {.kind = STACK_KERNEL, .depth = 2, .addresses = {0xffffffff81000001, UINT64_MAX}};
    if (symbols_read(&symbols, path, &e) < 0)
        return;
    scoped_free char *folded = symbols_fold(&symbols, &stack);
    require(!strchr(folded, '\n') && !strchr(folded, '\033'));
}

bool fuzz(struct input input)
{
    scoped_free char *text = as_text(input);
    scoped_free char *version = metadata_value(text, "KERNEL_VERSION");
    scoped_free const char **modules = modules_for_boot(text);
    struct err e;
    struct span image = {input.data, input.size}, payload;
    if (bzimage_payload(image, &payload, &e) > 0) {
        touch(payload.data, payload.size);
        return true;
    }
    if (elf_check_pv(image, &(bool){false}, &e) < 0)
        return *version || *modules;
    name_a_stack(as_file(input, "kernel"));
    return load("kernel");
}
