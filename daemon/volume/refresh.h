/* Brings a zone's volume up to date: a snapshot on a thread, then a disk if it needs one, then the calls. */
#pragma once

#include "daemon/volume/volumes.h"

/* Sets `volume->refresh`, which turns NULL again when it has ended. */
void refresh_start(struct volume *volume);

/* Takes the next step, if it was waiting for the zone's job to end. */
void refresh_advance(struct refresh *refresh);

/* Ends it, and stops watching the source. Not while its disk is being placed. */
void refresh_abandon(struct volume *volume);
