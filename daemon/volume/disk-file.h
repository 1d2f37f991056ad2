/* The file that holds a DISK volume. Only zones ever mount it. */
#pragma once

#include "lib/base.h"

#define DISK_FILE_NAME "hedge-volume.ext4" /* in the source directory */

/* Of a disk that came with a restored or moved zone, from the zone's directory and the volume's number. */
#define DISK_OWN_DIRECTORY "%s/volumes/%u"

/* Blocks. Opens the one in `directory`, making it `size` bytes large if there is none. It is locked for as
 * long as the descriptor is open or a loop device shows it. */
int disk_file_open(const char *directory, uint64_t size, struct err *e);
