/* zone-init: PID 1 of a zone. docs/containers.md describes what it gives a container. */
#include <malloc.h>
#include <stdio.h>
#include <sys/reboot.h>

#include "idm/zone-end.h"
#include "lib/text.h"
#include "zone-init/boot.h"
#include "zone-init/calls.h"
#include "zone-init/configure.h"
#include "zone-init/console.h"
#include "zone-init/container.h"
#include "zone-init/loop.h"
#include "zone-init/missed-devices.h"
#include "zone-init/modules.h"
#include "zone-init/pause.h"
#include "zone-init/report.h"
#include "zone-init/size.h"
#include "zone-init/suspension.h"

/* A broken link is no reason to stop the containers: the next warden mends it. */
static void pump(struct idm *link)
{
    struct err e = {0};
    int result = idm_pump(link, &e);
    if (result < 0) {
        err_prepend(&e, "the link to the warden broke");
        console_print(e.text);
    }
    if (result != 0)
        loop_again();
}

static _Noreturn void serve(struct idm *link, struct idm_zone_end *end)
{
    for (;; loop_wait()) {
        suspension_advance(link, &end);
        int doorbell = end ? idm_zone_end_fd(end) : -1;
        if (loop_ready(doorbell))
            pump(link);
        /* Each depends only on those before it. */
        children_advance();
        configure_advance();
        size_advance();
        containers_advance();
        calls_advance();
        abandoned_outputs_advance();
        report_advance();
        pump(link);
        /* Last, since the warden can work on our answer meanwhile. */
        if (loop_ready(doorbell)) {
            loop_clear(doorbell);
            idm_zone_end_clear(end);
        }
    }
}

static int run_zone(struct err *e)
{
    /* Relaying allocates and frees the same few buffers over and over: they are not worth giving back. */
    mallopt(M_TRIM_THRESHOLD, MIB);
    if (boot_early(e) < 0)
        return -1;
    struct idm *link = idm_new(IDM_ZONE, 1, &call_handlers, NULL);
    struct idm_zone_end *end = idm_zone_end_open(link, e);
    if (!end)
        return err_wrap(e, "connect to the root zone");
    if (boot_late(e) < 0 || loop_open(e) < 0 || loop_watch(idm_zone_end_fd(end), EPOLLIN, e) < 0 ||
        children_open(e) < 0 || processes_open(e) < 0 || containers_open(link, e) < 0 || size_open(e) < 0 ||
        suspension_open(e) < 0)
        return -1;
    missed_devices_point_out();
    report_open(link);
    serve(link, end);
}

int main(int argc, char **argv)
{
    if (text_equal(program_invocation_short_name, "modprobe"))
        return modprobe_main(argc, argv);
    if (text_equal(program_invocation_short_name, PAUSE_NAME))
        pause_main();
    if (getpid() != 1) {
        fputs("zone-init is the first process of a zone, and of no use elsewhere\n", stderr);
        return EXIT_FAILURE;
    }
    struct err e = {0};
    run_zone(&e);
    console_print(e.text);
    reboot(RB_POWER_OFF);
    return EXIT_FAILURE;
}
