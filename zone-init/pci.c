#include "zone-init/pci.h"

#include <glob.h>

#include "lib/file.h"
#include "lib/text.h"
#include "zone-init/modules.h"

enum { LOOK_AGAIN_US = 20000, LOOKS_MAX = 3000, QUIET_S = 1, SETTLE_ROUNDS_MAX = 10 };

static char *read_line(const char *path)
{
    char *text = file_read(AT_FDCWD, path, KIB, NULL, &(struct err){0}) ?: xstrdup("");
    text[strcspn(text, "\n")] = '\0';
    return text;
}

void pci_settle(void)
{
    for (int round = 0; round < SETTLE_ROUNDS_MAX; round++) {
        scoped_free char *before = read_line("/sys/kernel/uevent_seqnum");
        sleep(QUIET_S);
        scoped_free char *after = read_line("/sys/kernel/uevent_seqnum");
        if (text_equal(before, after))
            return;
    }
}

int pci_take_up(uint32_t count, struct err *e)
{
    modules_load("xen_pcifront");
    if (access("/sys/bus/xen/drivers/pcifront", F_OK) < 0)
        return err_set(e, ENOTSUP, "its kernel cannot be given devices, since it lacks xen-pcifront");
    for (int looks = 0; looks < LOOKS_MAX; looks++) {
        scoped(globfree) glob_t found = {0};
        glob("/sys/bus/pci/devices/*/modalias", 0, NULL, &found);
        if (found.gl_pathc < count) {
            usleep(LOOK_AGAIN_US);
            continue;
        }
        for (size_t i = 0; i < found.gl_pathc; i++) {
            scoped_free char *alias = read_line(found.gl_pathv[i]);
            modules_load(alias);
        }
        return 0;
    }
    return err_set(e, ETIMEDOUT, "its devices did not appear");
}
