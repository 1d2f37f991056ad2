/* Kernel modules, for kernels that do not have everything built in. */
#pragma once

#include "lib/base.h"

/* At boot: loads the initramfs's /modules in name order, deletes them, and makes /lib/modules/VERSION. */
int modules_boot(struct err *e);

/* In a child: makes `source` /lib/modules/VERSION, with the device nodes that load a module when opened. */
int modules_publish(const char *source, struct err *e);

/* In a child: by name or alias. Only an unusual failure is told, on the console. */
bool modules_load(const char *name);

/* zone-init as /sbin/modprobe, which the kernel runs as `modprobe -q -- NAME`. Returns the exit code. */
int modprobe_main(int argc, char **argv);
