#pragma once

/* Linux lists a zone's devices first and watches for new ones second, so it misses one that zoned adds in
 * between. A write under such a device's node makes it look again. */
void missed_devices_point_out(void);
