/* An error, and what it is on the wire. */
#pragma once

#include "lib/err.h"
#include "zone-init/wire.h"

#define PROGRAM_NOT_FOUND HEDGE__IDM__FAILURE__KIND__PROGRAM_NOT_FOUND
#define PROGRAM_NOT_EXECUTABLE HEDGE__IDM__FAILURE__KIND__PROGRAM_NOT_EXECUTABLE

/* Starts zeroed, which is no failure, and the kind OTHER once `err` is set. */
struct failure {
    Hedge__Idm__Failure__Kind kind;
    struct err err;
};
