/* Takes out of a text what may be a secret: whatever stands before the @ of a URL, and its query. */
#pragma once

#include "lib/base.h"

never_null char *redact_urls(const char *text);
