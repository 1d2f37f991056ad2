#pragma once

#include "lib/base.h"

/* On every address, and without Nagle's delay. */
int tcp_listen(int port, int backlog, struct err *e);
