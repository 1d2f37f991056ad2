#pragma once

#include "lib/base.h"

/* Pulls with the user's credentials, showing progress. With `announce`, prints the image's full name. */
int image_pull(const char *name, bool announce, struct err *e);
