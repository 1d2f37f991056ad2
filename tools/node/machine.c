#include "tools/node/machine.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/file.h"
#include "lib/text.h"

#define SETTINGS_FILE "settings"
#define QEMU "qemu-system-x86_64"

enum { EXTRA_WORDS_MAX = 64 };

/* Xen's root zone dies under emulation with SMAP on, and PVH zones do with the next four. ERMS makes
 * kernels copy and clear memory with byte instructions, which QEMU runs a byte at a time, and Linux 6.1
 * dies of FSRM without it. QEMU 7.2 does not know the last three by name. */
#define EMULATED_CPU "max,-smap,-rdtscp,-pku,-mpx,-la57,-erms,-fsrm"
#define OWN_EMULATED_CPU EMULATED_CPU ",-fzrm,-fsrs,-fsrc"

/* Emulated, OpenSSL's vector code hashes at a third of the speed of its plain code. The CPU keeps those
 * instructions all the same, since some images need them. */
#define EMULATED_OPENSSL " systemd.setenv=OPENSSL_ia32cap=~0x1000020000000000:0"

void node_machine_fill_defaults(struct node_machine *machine)
{
    machine->cpus = machine->cpus ? machine->cpus : 2;
    machine->memory = machine->memory ? machine->memory : 4 * GIB;
}

uint64_t node_machine_root_memory(const struct node_machine *machine)
{
    return MIN(MAX(machine->memory / 4, 512 * MIB), 4 * GIB) / MIB * MIB;
}

bool node_machine_forwards(const struct node_machine *machine, uint32_t port)
{
    for (size_t i = 0; i < machine->forward_count; i++)
        if (machine->forwards[i] == port)
            return true;
    return false;
}

int node_machine_save(const struct node *node, const struct node_machine *machine, struct err *e)
{
    return file_replace(node_file(node, SETTINGS_FILE).text, machine, sizeof *machine, 0600, e);
}

int node_machine_load(const struct node *node, struct node_machine *machine, struct err *e)
{
    size_t size;
    scoped_free struct node_machine *saved =
        (struct node_machine *)file_read(AT_FDCWD, node_file(node, SETTINGS_FILE).text, MIB, &size, e);
    if (!saved)
        return -1;
    if (size != sizeof *saved || saved->forward_count > NODE_FORWARDS_MAX)
        return err_set(e, EPROTO, "node %s was started by another version of zonectl; take it down",
                       node->name);
    *machine = *saved;
    return 0;
}

static char *xen_command_line(const struct node_machine *machine)
{
    /* Lazy FPU switching loses vector registers under emulation. */
    uint64_t root_mib = node_machine_root_memory(machine) / MIB;
    return xasprintf("console=com1 dom0_mem=%" PRIu64 "M,max:%" PRIu64 "M%s %s", root_mib, root_mib,
                     machine->kvm ? "" : " spec-ctrl=eager-fpu", getenv("HEDGE_XEN_OPTIONS") ?: "");
}

bool node_machine_has_xen(void)
{
    return !text_equal(getenv("HEDGE_XEN") ?: "", "none");
}

/* systemd halts at basic.target until our own files are installed. */
static char *linux_command_line(const struct node_machine *machine)
{
    char ports[NODE_FORWARDS_MAX * sizeof "65535:"] = "";
    for (size_t i = 0, used = 0; i < machine->forward_count; i++)
        used += (size_t)snprintf(ports + used, sizeof ports - used, "%u:", machine->forwards[i]);
    return xasprintf("console=%s quiet loglevel=5 panic=-1 audit=0 cryptomgr.notests "
                     "systemd.unit=basic.target systemd.show_status=error systemd.log_color=0 "
                     "systemd.setenv=" NODE_FORWARD_VARIABLE "=%s%s%s %s",
                     node_machine_has_xen() ? "hvc0" : "ttyS0", ports,
                     machine->offline ? "" : " hedge.online", machine->kvm ? "" : EMULATED_OPENSSL,
                     getenv("HEDGE_LINUX_OPTIONS") ?: "");
}

/* QEMU splits the list at single commas. */
static char *list_modules(const char *linux_options)
{
    scoped_free char *escaped = xcalloc(2, strlen(linux_options) + 1);
    for (char *end = escaped; *linux_options; linux_options++) {
        *end++ = *linux_options;
        if (*linux_options == ',')
            *end++ = ',';
    }
    return xasprintf("vmlinux %s,initrd", escaped);
}

int node_machine_exec(const struct node_machine *machine, int link, struct err *e)
{
    scoped_free char *cpus = xasprintf("%" PRIu64, machine->cpus);
    scoped_free char *memory = xasprintf("%" PRIu64 "M", machine->memory / MIB);
    scoped_free char *chardev = xasprintf("socket,id=link,fd=%d", link);
    scoped_free char *xen_options = xen_command_line(machine), *linux_options = linux_command_line(machine);
    scoped_free char *multiboot_modules = list_modules(linux_options);
    bool has_xen = node_machine_has_xen();
    struct node_path own_xen = node_build_file("hypervisor/xen");
    struct node_path firmware = node_build_file("node/qemu"), own_qemu = node_build_file("node/qemu/" QEMU);
    bool has_own_qemu = access(own_qemu.text, X_OK) == 0;
    const char *emulated_cpu = has_own_qemu ? OWN_EMULATED_CPU : EMULATED_CPU;
    const char *const options[][2] = {
        {"-L", firmware.text},
        {"-nodefaults", "-no-user-config"},
        {"-no-reboot", NULL},
        {"-machine", "q35,sata=off,smbus=off"},
        {"-accel", machine->kvm ? "kvm" : "tcg,thread=multi"},
        {"-cpu", machine->kvm ? "host" : emulated_cpu},
        {"-smp", cpus},
        {"-m", memory},
        {"-display", "none"},
        {"-serial", "file:" NODE_SERIAL_LOG},
        {"-drive", "file=" NODE_DISK ",if=virtio,format=raw,discard=unmap"},
        {"-device", "virtio-rng-pci"},
        {"-chardev", chardev},
        {"-device", "virtio-serial-pci,max_ports=2"},
        {"-device", "virtserialport,chardev=link,name=" NODE_PORT_NAME},
        {"-nic", machine->offline ? "none" : "user,model=virtio-net-pci,ipv6=off"},
        {"-kernel", has_xen ? getenv("HEDGE_XEN") ?: own_xen.text : "vmlinux"},
        {"-append", has_xen ? xen_options : linux_options},
        {"-initrd", has_xen ? multiboot_modules : "initrd"},
    };
    const char *arguments[2 * COUNT_OF(options) + EXTRA_WORDS_MAX + 2] = {QEMU};
    size_t count = 1;
    for (size_t i = 0; i < COUNT_OF(options); i++)
        for (size_t word = 0; word < 2 && options[i][word]; word++)
            arguments[count++] = options[i][word];
    scoped_free char *extra = xstrdup(getenv("HEDGE_QEMU_OPTIONS") ?: "");
    size_t end = count + EXTRA_WORDS_MAX;
    for (char *rest = NULL, *word = strtok_r(extra, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        if (count == end)
            return err_set(e, E2BIG, "HEDGE_QEMU_OPTIONS has more than %d words", EXTRA_WORDS_MAX);
        arguments[count++] = word;
    }
    execvp(has_own_qemu ? own_qemu.text : QEMU, (char *const *)arguments);
    return err_sys(e, "run " QEMU " (Debian's package qemu-system-x86)");
}
