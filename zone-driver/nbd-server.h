/* NBD's transmission phase, as Linux's client speaks it. No handshake comes before it. */
#pragma once

#include "lib/base.h"

/* Answers several requests at a time, until the connection fails or ends; `e` then says how. */
void nbd_serve(int connection, int disk, struct err *e);
