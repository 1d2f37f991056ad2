/* Gives a zone a file, directory or device of the node: SHARED and DEVICE volumes. */
#pragma once

#include "daemon/volume/volumes.h"

/* Sets volume->sharing until the zone has the volume with the access that it asks for, or that has failed. */
void sharing_start(struct volume *volume);
void sharing_advance(struct sharing *sharing);

/* Stops the zone when the volume's server ends, since nothing can take up its open files and locks. */
void sharing_watch_server(struct volume *volume);

/* Ends both. The zone is not working for the volume. */
void sharing_abandon(struct volume *volume);
