/* A file of memory is an LZ4 frame, which costs less to make than its plain bytes cost to write. libxenguest
 * takes only a descriptor, and a pipe would cost as much again, so the linker sends its reads and writes of
 * the stream here. */
#pragma once

#include "lib/base.h"

int packing_begin_writing(uint64_t limit, struct err *e);
int packing_end_writing(struct err *e);
int packing_begin_reading(struct err *e);
