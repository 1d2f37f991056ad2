/* The container of a GPU zone. A share has a server for as long as its user has a connection. */
#pragma once

#include "lib/base.h"

/* Takes SHARES QUOTA SERVER-MEMORY [FILE-PATTERN...], and returns only if it fails. */
int shares_serve(char **arguments, struct err *e);
