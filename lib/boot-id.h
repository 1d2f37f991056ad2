#pragma once

/* Differs from one boot of this machine to the next. */
const char *boot_id(void);
