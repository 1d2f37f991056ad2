/* Where a reference is pulled from, and which certificates are trusted there. */
#pragma once

#include "daemon/image/helper/registry.h"

struct sources {
    struct registry *list; /* the mirrors, then the registry itself */
    size_t count;
};

/* Reads the CA files, so it is called before root is given up. */
int sources_find(struct sources *sources, const Hedge__Image__Pull *pull, const struct reference *reference,
                 struct err *e);
void sources_free(struct sources *sources);
