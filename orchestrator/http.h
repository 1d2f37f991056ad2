/* /metrics, /healthz and /readyz, each request on a thread of its own. */
#pragma once

#include "lib/base.h"

/* Moves the server to that setting's address. After a failure it is where it was. */
int http_listen(const char *setting, struct err *e);
