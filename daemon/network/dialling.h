/* For a zone without a network: joins each connection to one of its endpoints to a dial by zone-net. */
#pragma once

#include "daemon/zone.h"

/* Part of a live zone's life cycle. */
void dialling_advance(struct zone *zone);

/* Once zone-net has them, so that idle connections are judged too. */
void dialling_note_new_rules(struct zone *zone);

/* Whether a connection is open. */
bool dialling_is_busy(const struct zone *zone);

/* Cuts every connection. */
void dialling_stop(struct zone *zone);
