#pragma once

#include "lib/base.h"

/* Starts a process that joins `client` to that port in the server's network namespace, until either ends. */
pid_t relay_start(int client, pid_t server, int port, struct err *e);
