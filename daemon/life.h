/* The life cycle of zones and containers. These record what is wanted; watches hear when it has happened. */
#pragma once

#include "daemon/zone.h"

/* Takes every step that the zone's state allows now. */
void zone_advance(struct zone *zone);

/* Those of a starting zone, which zone_advance takes. */
void zone_advance_start(struct zone *zone);

/* Gives it its name, clock and entropy, until it is `configured`. */
void zone_configure(struct zone *zone, bool counter_has_changed);

/* What a zone that has not booted is waiting for. */
const char *zone_boot_obstacle(const struct zone *zone);

/* Sets zone->pause, which holds back the step that failed. */
void zone_pause_for(struct zone *zone, uint64_t delay_ms);

/* Destroys the domain, which ends its containers. The first reason given is kept; "" is an ordinary end. */
printf_like(2) void zone_stop(struct zone *zone, const char *reason_format, ...);

/* By stopping its containers. */
void zone_stop_gracefully(struct zone *zone, uint64_t grace_ms);

/* Stops a zone because a step of its start failed. */
void zone_fail(struct zone *zone, const struct err *failure);

/* For a starting zone that has no container. */
void zone_set_deadline(struct zone *zone);

void zone_container_started(struct zone *zone);

/* Stops it too, if need be. */
void zone_remove(struct zone *zone);

void container_advance(struct container *container);

/* Its stop signal, SIGKILL after the grace period, and the end of its zone if that does not help. */
void container_stop(struct container *container, uint64_t grace_ms);
void container_stop_or_abort(struct container *container, uint64_t grace_ms); /* one that is starting goes */
void container_remove(struct container *container);

void container_exited(struct container *container, const Hedge__Idm__Exit *exit, uint64_t time);

/* Settles a container of a zone that no longer has a domain. */
void container_outlived_zone(struct container *container);

/* Starts the clock on whatever the zone has to do next for the container. */
void container_set_deadline(struct container *container);

/* Whether it is to go by itself, and nobody is still reading its log or expected back to. */
bool container_is_unclaimed(const struct container *container);
