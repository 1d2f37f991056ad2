/* The firmware, Xen and the kernel. */
#include <glob.h>
#include <inttypes.h>

#include "lib/file.h"
#include "lib/text-append.h"
#include "lib/text.h"
#include "lib/units.h"
#include "tools/doctor/doctor.h"

#define XEN_SERIES "4.17"
#define SECURE_BOOT "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
#define ACPI_TABLES "/sys/firmware/acpi/tables"

/* In /sys/hypervisor/properties/features. */
enum { FEATURE_CONTROL_DOMAIN = 1 << 11 };

static bool is_on_xen(const struct examination *exam)
{
    scoped_free char *type = exam_read(exam, "/sys/hypervisor/type");
    return type && text_equal(type, "xen");
}

static bool is_root_zone(const struct examination *exam)
{
    scoped_free char *features = exam_read(exam, "/sys/hypervisor/properties/features");
    return is_on_xen(exam) && features && strtoull(features, NULL, 16) & FEATURE_CONTROL_DOMAIN;
}

static glob_t files_like(const struct examination *exam, const char *pattern)
{
    scoped_free char *whole = xasprintf("%s%s", exam->root, pattern);
    glob_t files = {0};
    glob(whole, 0, NULL, &files);
    return files;
}

static void examine_secure_boot(struct examination *exam)
{
    enum { AFTER_ATTRIBUTES = 4 };
    scoped_free char *path = xasprintf("%s" SECURE_BOOT, exam->root);
    size_t size = 0;
    struct err ignored;
    scoped_free char *variable = file_read(AT_FDCWD, path, KIB, &size, &ignored);
    scoped(globfree) glob_t others = files_like(exam, "/sys/firmware/efi/efivars/*");
    if (!exam_has(exam, "/sys/firmware/efi"))
        found_ok(exam, "this firmware has none");
    else if (others.gl_pathc == 0)
        found(exam, GRADE_WARNING, "Run: mount -t efivarfs efivarfs /sys/firmware/efi/efivars",
              "the firmware's variables cannot be read");
    else if (variable && size > AFTER_ATTRIBUTES && variable[AFTER_ATTRIBUTES])
        found(exam, GRADE_PROBLEM,
              "Turn it off in the firmware's set-up, or in the cloud's settings for this VM",
              "it is on, and Hedge's Xen is not signed");
    else
        found_ok(exam, "off");
}

static void examine_firmware(struct examination *exam)
{
    const char *kind = exam_has(exam, "/sys/firmware/efi") ? "UEFI" : "BIOS";
    if (exam_has(exam, ACPI_TABLES "/APIC"))
        found_ok(exam, "%s, with ACPI", kind);
    else
        found(exam, GRADE_PROBLEM,
              "Turn ACPI on in the firmware, and take acpi=off off the kernel's command line",
              "%s, without the ACPI table from which Xen learns of the CPUs", kind);
}

static void examine_running_xen(struct examination *exam)
{
    scoped_free char *major = exam_read(exam, "/sys/hypervisor/version/major"),
                     *minor = exam_read(exam, "/sys/hypervisor/version/minor"),
                     *series = xasprintf("%s.%s", major ?: "?", minor ?: "?");
    if (!is_root_zone(exam))
        found(exam, GRADE_PROBLEM, "Use a server, or a VM of another hypervisor",
              "this machine is itself a guest of Xen %s", series);
    else if (!text_equal(series, XEN_SERIES))
        found(exam, GRADE_PROBLEM, "Boot Xen " XEN_SERIES,
              "Xen %s runs, and Hedge speaks only to " XEN_SERIES, series);
    else if (!exam_has(exam, "/run/xenstored/socket"))
        found(exam, GRADE_PROBLEM, "Run: systemctl start hedge-xenstored",
              "Xen %s runs, but xenstored does not", series);
    else
        found_ok(exam, "%s runs, and this is its root zone", series);
}

static void examine_xen(struct examination *exam)
{
    if (is_on_xen(exam)) {
        examine_running_xen(exam);
        return;
    }
    scoped(globfree) glob_t images = files_like(exam, "/boot/xen-" XEN_SERIES "*.gz");
    if (images.gl_pathc || exam_has(exam, "/boot/hedge/installed"))
        found(exam, GRADE_WARNING, "Reboot, into the boot loader's entry for Xen",
              "installed, but not running");
    else
        found(exam, GRADE_PROBLEM, "Install the package hedge-hypervisor, and reboot",
              "it is neither running nor in /boot");
    scoped_free char *release = exam_read(exam, "/proc/sys/kernel/osrelease"),
                     *options = exam_read(exam, "/boot/config-%s", release ?: "");
    if (!options)
        found(exam, GRADE_WARNING, "Use Debian's linux-image-amd64, or see that yours has CONFIG_XEN_DOM0",
              "/boot does not tell whether Linux %s can be a root zone", release ?: "");
    else if (!strstr(options, "\nCONFIG_XEN_DOM0=y"))
        found(exam, GRADE_PROBLEM, "Install Debian's linux-image-amd64",
              "Linux %s lacks CONFIG_XEN_DOM0, so it cannot be a root zone", release);
}

static void examine_mitigations(struct examination *exam)
{
    scoped(globfree) glob_t flaws = files_like(exam, "/sys/devices/system/cpu/vulnerabilities/*");
    scoped_free char *open = NULL, *shared = NULL, *options = exam_read(exam, "/proc/cmdline");
    for (size_t i = 0; i < flaws.gl_pathc; i++) {
        scoped_free char *state = exam_read(exam, "%s", flaws.gl_pathv[i] + strlen(exam->root));
        char **list = state && strstr(state, "Vulnerable") ? &open
                      : state && (strstr(state, "SMT vulnerable") || strstr(state, "SMT Host state unknown"))
                          ? &shared
                          : NULL;
        if (list)
            text_append(list, "%s%s", *list ? ", " : "", strrchr(flaws.gl_pathv[i], '/') + 1);
    }
    if (options && strstr(options, "mitigations=off"))
        found(exam, GRADE_PROBLEM,
              "Take mitigations=off out of /etc/default/grub, run update-grub and reboot",
              "they are switched off");
    else if (open)
        found(exam, GRADE_WARNING,
              "Install intel-microcode or amd64-microcode, put ucode=scan on Xen's command line, and reboot",
              "Linux reports these as open: %s", open);
    else if (flaws.gl_pathc == 0)
        found(exam, GRADE_WARNING, "Mount /sys", "Linux does not report on them");
    else if (!shared)
        found_ok(exam, "Linux reports no open flaw");
    if (shared)
        found(exam, GRADE_WARNING, "Put smt=off on Xen's command line",
              "if cores have several threads, zones on them can spy on each other by %s", shared);
}

/* Both lists have a line for each, which starts as "kernel/drivers/block/loop.ko". */
static bool lists_module(const char *list, const char *name)
{
    scoped_free char *file = xasprintf("/%s.ko", name);
    return list && strstr(list, file);
}

static void examine_modules(struct examination *exam)
{
    static const char *const needed[] = {"xen-evtchn",  "xen-gntdev",  "xen-privcmd", "xenfs",
                                         "xen-blkback", "xen-netback", "loop",        "dm-mod",
                                         "dm-zero",     "veth",        "nf_tables",   "nft_fwd_netdev",
                                         "sch_ingress", "sch_tbf",     "cls_bpf"};
    scoped_free char *release = exam_read(exam, "/proc/sys/kernel/osrelease"), *missing = NULL,
                     *loadable = exam_read(exam, "/lib/modules/%s/modules.dep", release ?: ""),
                     *built_in = exam_read(exam, "/lib/modules/%s/modules.builtin", release ?: "");
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (!lists_module(loadable, needed[i]) && !lists_module(built_in, needed[i]))
            text_append(&missing, "%s%s", missing ? ", " : "", needed[i]);
    if (!loadable && !built_in)
        found(exam, GRADE_PROBLEM,
              "Reboot if the kernel was upgraded, or else install Debian's linux-image-amd64",
              "Linux %s has no list of them in /lib/modules", release ?: "");
    else if (missing)
        found(exam, GRADE_PROBLEM, "Install Debian's linux-image-amd64, and boot it", "Linux %s lacks %s",
              release ?: "", missing);
    else
        found_ok(exam, "Linux %s has all that are needed", release);
}

static void examine_memory(struct examination *exam)
{
    scoped_free char *figures = exam_read(exam, "/proc/meminfo"),
                     *for_zones = exam_read(exam, "%s/zone-memory", exam->settings->runtime_directory);
    uint64_t own = strtoull(text_after(figures ?: "", "MemTotal:") ?: "", NULL, 10) * KIB,
             spare = strtoull(for_zones ?: "", NULL, 10), usual = exam->settings->zones.memory,
             least = exam->settings->kubernetes.root_reserve + usual;
    if (!is_root_zone(exam) && own < least)
        found(exam, GRADE_PROBLEM, "Add memory", "%s, and the root zone with one zone needs %s",
              size_format(own).text, size_format(least).text);
    else if (!is_root_zone(exam))
        found_ok(exam, "%s", size_format(own).text);
    else if (!for_zones)
        found(exam, GRADE_WARNING, "Run: systemctl start zoned",
              "the root zone has %s; only zoned can tell what is left for zones", size_format(own).text);
    else if (spare < usual)
        found(exam, GRADE_PROBLEM,
              "Lower HEDGE_ROOT_MEMORY in /etc/default/hedge-xen, run update-grub, and reboot",
              "the root zone has %s, which leaves %s for zones", size_format(own).text,
              size_format(spare).text);
    else
        found_ok(exam, "%s for the root zone, and %s for zones", size_format(own).text,
                 size_format(spare).text);
}

static void examine_iommu(struct examination *exam)
{
    bool is_intels = exam_has(exam, ACPI_TABLES "/DMAR");
    if (is_intels || exam_has(exam, ACPI_TABLES "/IVRS"))
        found_ok(exam, "%s", is_intels ? "Intel VT-d" : "AMD-Vi");
    else
        found_ok(exam, "none is shown to Linux; zones have no devices of their own, and need none");
}

void examine_machine(struct examination *exam)
{
    static const struct {
        const char *subject;
        void (*examine)(struct examination *exam);
    } checks[] = {{"Secure Boot", examine_secure_boot},
                  {"Firmware", examine_firmware},
                  {"Xen", examine_xen},
                  {"Mitigations", examine_mitigations},
                  {"Modules", examine_modules},
                  {"Memory", examine_memory},
                  {"IOMMU", examine_iommu}};
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        exam->subject = checks[i].subject;
        checks[i].examine(exam);
    }
}
