/* Reserve and Pools. */
#include "daemon/pool/pool.h"

#include "daemon/api/api.h"
#include "daemon/create.h"
#include "lib/zone-limits.h"

void api_reserve(struct rpc_call *call, const void *request, void *service)
{
    struct uuid uuid = create_reserve(service, request);
    struct uuid_text id = uuid_format(&uuid);
    Hedge__V1__Reservation reservation = HEDGE__V1__RESERVATION__INIT;
    reservation.id = id.text;
    rpc_reply(call, &reservation);
}

void api_pools(struct rpc_call *call, const void *request, void *service)
{
    (void)request;
    struct zoned *zoned = service;
    Hedge__V1__Pool pools[SHELVES_MAX], *listed[SHELVES_MAX];
    Hedge__V1__PoolList list = HEDGE__V1__POOL_LIST__INIT;
    list.pools = listed;
    each_shelf (shelf, zoned) {
        if (!shelf->kernel)
            continue;
        struct stock stock = pool_count(zoned, shelf);
        Hedge__V1__Pool *pool = listed[list.n_pools] = &pools[list.n_pools];
        list.n_pools++;
        hedge__v1__pool__init(pool);
        pool->kernel = shelf->kernel;
        pool->ready = stock.ready;
        pool->booting = stock.booting;
        pool->wanted = stock.wanted;
        pool->memory_bytes = (stock.ready + stock.booting) * ZONE_MEMORY_LEAST;
        pool->warm_starts = shelf->warm_starts;
        pool->cold_starts = shelf->cold_starts;
        pool->problem = shelf->problem.text;
    }
    rpc_reply(call, &list);
}
