#include "tools/xen/internal.h"

struct dumping {
    xen_dump_writer *write;
    void *context;
    struct err failure;
};

static int on_piece(xc_interface *control, void *context, char *data, unsigned size)
{
    (void)control;
    struct dumping *dumping = context;
    return dumping->write(dumping->context, data, size, &dumping->failure) < 0 ? -dumping->failure.code : 0;
}

int xen_dump_domain(uint32_t domain, xen_dump_writer *write, void *context, struct err *e)
{
    xc_interface *control = control_open(e);
    if (!control)
        return -1;
    struct dumping dumping = {.write = write, .context = context};
    int result = xc_domain_dumpcore_via_callback(control, domain, &dumping, on_piece) == 0 ? 0 : -1;
    if (dumping.failure.code)
        *e = dumping.failure;
    else if (result < 0)
        err_record(e, EIO, "dump the memory of domain %u: %s", domain, xc_get_last_error(control)->message);
    xc_interface_close(control);
    return result;
}
