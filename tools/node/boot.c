#include "tools/node/boot.h"

#include <cpuid.h>
#include <inttypes.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/text.h"
#include "lib/units.h"
#include "tools/node/exec.h"
#include "tools/node/relay.h"

enum { KVM_DEADLINE_S = 60, EMULATION_DEADLINE_S = 600, PROGRESS_EVERY_S = 10, LOG_LINES_SHOWN = 25 };

static const char *chosen_accelerator(void)
{
    const char *choice = getenv("HEDGE_ACCEL");
    return choice && *choice ? choice : NULL;
}

int node_boot_check_environment(struct err *e)
{
    const char *choice = chosen_accelerator();
    if (choice && !text_equal(choice, "kvm") && !text_equal(choice, "tcg"))
        return err_set(e, EINVAL, "HEDGE_ACCEL is \"%s\", but must be kvm or tcg", choice);
    return 0;
}

/* Some clouds offer a /dev/kvm without the hardware behind it, which runs only kernels made for it. */
static bool kvm_is_promising(void)
{
    enum { VMX = 1 << 5, SVM = 1 << 2 };
    unsigned eax, ebx, ecx, edx;
    bool hardware = (__get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & VMX)) ||
                    (__get_cpuid(0x80000001, &eax, &ebx, &ecx, &edx) && (ecx & SVM));
    return hardware && access("/dev/kvm", R_OK | W_OK) == 0;
}

static char *read_log(const struct node *node, const char *name)
{
    struct err ignored = {0};
    return file_read(AT_FDCWD, node_file(node, name).text, 64 * MIB, NULL, &ignored);
}

static void show_log_end(const struct node *node, const char *name)
{
    scoped_free char *log = read_log(node, name);
    if (!log || !*log)
        return;
    const char *start = log + strlen(log) - 1;
    for (int lines = 0; start > log && (start[-1] != '\n' || ++lines < LOG_LINES_SHOWN);)
        start--;
    fprintf(stderr, "The end of %s:\n", node_file(node, name).text);
    while (*start) {
        size_t length = strcspn(start, "\r\n");
        scoped_free char *line = xstrndup(start, length);
        fprintf(stderr, "    %s\n", text_make_printable(line));
        start += length + strspn(start + length, "\r\n");
    }
}

void node_boot_show_logs(const struct node *node)
{
    show_log_end(node, NODE_SERIAL_LOG);
    show_log_end(node, NODE_MACHINE_LOG);
}

/* QEMU then pauses the machine rather than exit. */
static bool kvm_gave_up(const struct node *node)
{
    scoped_free char *log = read_log(node, NODE_MACHINE_LOG);
    return log && (strstr(log, "KVM internal error") || strstr(log, "KVM: entry failed"));
}

static int await_agent(const struct node *node, bool kvm, struct err *e)
{
    scoped(wire_close) struct wire wire = {.fd = -1};
    int deadline = kvm ? KVM_DEADLINE_S : EMULATION_DEADLINE_S;
    if (node_script_start(node, "true", &wire, e) < 0)
        return err_set(e, EIO, "the machine stopped at once");
    for (int seconds = 1; node_script_finish(&wire, 1000, e) < 0; seconds++) {
        if (e->code == ECONNRESET)
            return err_set(e, EIO, "the machine stopped while booting");
        if (e->code != ETIMEDOUT)
            return -1;
        if (kvm && kvm_gave_up(node))
            return err_set(e, EIO, "KVM cannot run Xen on this machine");
        if (seconds == deadline)
            return err_set(e, ETIMEDOUT, "the root zone did not answer in %d s", deadline);
        if (seconds % PROGRESS_EVERY_S == 0)
            fprintf(stderr, "    still booting, %d s\n", seconds);
    }
    return 0;
}

static int boot_once(const struct node *node, const struct node_machine *machine, struct err *e)
{
    fprintf(stderr, "Booting Xen and the root zone of node %s: %" PRIu64 " CPU%s, %s, %s, %s\n", node->name,
            machine->cpus, machine->cpus == 1 ? "" : "s", size_format(machine->memory).text,
            machine->kvm ? "KVM" : "emulated", machine->offline ? "offline" : "online");
    if (node_machine_save(node, machine, e) < 0)
        return -1;
    scoped_fd int relay = node_relay_start(node, machine, e);
    if (relay < 0)
        return -1;
    if (await_agent(node, machine->kvm, e) < 0) {
        node_relay_stop(relay);
        return -1;
    }
    return fd_take(&relay);
}

int node_boot(const struct node *node, struct node_machine *machine, struct err *e)
{
    const char *choice = chosen_accelerator();
    machine->kvm = choice ? text_equal(choice, "kvm") : kvm_is_promising();
    int relay = boot_once(node, machine, e);
    if (relay < 0 && machine->kvm && !choice) {
        fprintf(stderr, "Falling back to emulation (HEDGE_ACCEL=tcg starts with it): %s\n", e->text);
        machine->kvm = false;
        relay = boot_once(node, machine, e);
    }
    if (relay < 0)
        node_boot_show_logs(node);
    return relay;
}
