#include "daemon/warden-process.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/resident.h"
#include "daemon/warden/launch.h"

struct number_text {
    char text[24];
};

static struct number_text number_text(uint64_t number)
{
    struct number_text result;
    snprintf(result.text, sizeof result.text, "%" PRIu64, number);
    return result;
}

int warden_process_start(const struct zone *zone, struct job *job, struct err *e)
{
    struct number_text domain = number_text(zone->info->domain), port = number_text(zone->console_port),
                       uid = number_text(zone->uid),
                       log_size = number_text(zone->zoned->settings->zones.log_size);
    char *argv[] = {WARDEN_PROGRAM, WARDEN_OPTION_ZONE,     zone->info->id, WARDEN_OPTION_DOMAIN,
                    domain.text,    WARDEN_OPTION_UID,      uid.text,       WARDEN_OPTION_CONSOLE_PORT,
                    port.text,      WARDEN_OPTION_LOG_SIZE, log_size.text,  NULL};
    const int fds[] = {[WARDEN_LISTEN_FD - RESIDENT_FIRST_FD] = zone->warden.listener,
                       [WARDEN_LOG_DIR_FD - RESIDENT_FIRST_FD] = zone->log_directory};
    struct resident warden = {zone->info->id, zone->zoned->warden_path, argv, fds, COUNT_OF(fds)};
    return resident_start(&warden, &job->pid, e);
}

int warden_process_end(const struct zone *zone, struct err *e)
{
    return residents_end(zone->info->id, e);
}
