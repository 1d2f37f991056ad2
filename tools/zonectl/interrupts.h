/* The signals that run, exec and attach pass on: INT, TERM, HUP, QUIT, USR1, USR2, and WINCH. */
#pragma once

/* From now on they end zonectl with 128 plus their number, and zoned drops the call. */
void interrupts_catch(void);

/* From now on they are kept for interrupts_next, but the third SIGINT gives up on `name`. */
void interrupts_collect(const char *name);

void interrupts_post(int number);

/* Waits for one. */
int interrupts_next(void);
