/* The resource manager: each zone's memory and CPUs. docs/resources.md. */
#pragma once

#include "daemon/zone.h"

/* Before any zone is adopted, and after all are. */
int resources_open(struct zoned *zoned, struct err *e);
int resources_start(struct zoned *zoned, struct err *e);
void resources_review(struct zoned *zoned);

/* Checks a new zone's limits, and fills in what follows from them. */
int resources_admit(struct zoned *zoned, Hedge__V1__Zone *info, struct err *e);
int resources_find_boot_memory(struct zoned *zoned, const Hedge__V1__Zone *info, struct err *e);
int resources_find_memory(struct zoned *zoned, uint64_t bytes, struct err *e);

/* For a container that is about to ask for this much more. */
int resources_check_request(struct zone *zone, uint64_t more, struct err *e);

int resources_resize(struct zone *zone, const Hedge__V1__ResizeRequest *request, struct err *e);

/* Whether the zone has heard of its size. `resources.refusal` then has its objection, if any. */
bool resources_are_settled(const struct zone *zone);

/* Keeps its memory as it is, once it has heard of that. */
int resources_hold_still(struct zone *zone, bool holds, struct err *e);

/* The steps of a zone's life. */
void resources_built(struct zone *zone);
void resources_adopt(struct zone *zone, const struct xen_domain *domain);
void resources_advance(struct zone *zone);
void resources_stop(struct zone *zone);
void resources_take_hint(struct zone *zone, Hedge__Idm__Event__Kind hint);

/* For `configure`: the zone then counts as told. */
Hedge__Idm__Size *resources_first_size(struct zone *zone);

/* What it boots with. */
uint64_t resources_boot_memory(const Hedge__V1__Zone *info);
uint32_t resources_usual_cpus(const struct zone *zone);

struct memory_account {
    uint64_t machine, root_zone, for_zones, held, requested;
    uint32_t root_zone_cpus;
};
int resources_account(struct zoned *zoned, struct memory_account *account, struct err *e);
cpu_set_t resources_pinned_cpus(const struct zoned *zoned);
