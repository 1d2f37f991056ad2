/* The life of a zone's filter. The caller holds the zone's lock, and each step can be repeated. */
#pragma once

#include "network/filter/record.h"

/* From an `add` request and what the plugins made of it. It stands ready for filter_attach. */
int filter_create(const struct settings *settings, const Hedge__Net__Request *request,
                  const Hedge__Net__Added *added, struct err *e);

/* The zone's interface has to be in its namespace, with the filter's index. */
int filter_attach(const struct settings *settings, const Hedge__Net__Filter *filter, struct err *e);

int filter_change(const struct settings *settings, const char *zone, const Hedge__Net__Rules *rules,
                  struct err *e);

/* From the `rules` of a zone that only dials. It gets a record and no maps, so that its flows can be logged.
 */
int filter_note_dialler(const struct settings *settings, const Hedge__Net__Request *request, struct err *e);

/* Takes up a change of the node's configuration, or finishes one that was cut short. */
int filter_refresh(const struct settings *settings, const char *zone, struct err *e);

/* An interface that is still there then passes nothing. */
int filter_remove(const struct settings *settings, const char *zone, struct err *e);
