#include "lib/boot-id.h"

#include <string.h>

#include "lib/file.h"

const char *boot_id(void)
{
    static char *id;
    struct err ignored; /* all boots are then the same */
    if (!id && (id = file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, NULL, &ignored)))
        *strchrnul(id, '\n') = '\0';
    return id ?: "unknown";
}
