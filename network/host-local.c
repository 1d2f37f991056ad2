#include "network/host-local.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/log.h"
#include "lib/rule.h"
#include "lib/text.h"
#include "network/configuration.h"

void host_local_drop_empty_leases(const json_t *plugin)
{
    const json_t *ipam = json_object_get(plugin, "ipam");
    if (!text_equal(configuration_text(ipam, "type"), "host-local"))
        return;
    const char *top = configuration_text(ipam, "dataDir");
    scoped_free char *path =
        xasprintf("%s/%s", *top ? top : "/var/lib/cni/networks", configuration_text(plugin, "name"));
    DIR *leases = opendir(path);
    if (!leases)
        return;
    /* Under its lock, none is just being written. */
    scoped_fd int lock = openat(dirfd(leases), "lock", O_RDONLY | O_CLOEXEC);
    bool is_locked = lock >= 0 && flock(lock, LOCK_EX) == 0;
    for (const struct dirent *entry; is_locked && (entry = readdir(leases));) {
        struct stat status;
        if (address_parse(entry->d_name, &(struct in6_addr){0}) &&
            fstatat(dirfd(leases), entry->d_name, &status, 0) == 0 && status.st_size == 0 &&
            unlinkat(dirfd(leases), entry->d_name, 0) == 0)
            log_info("freed %s, whose lease a loss of power had left empty", entry->d_name);
    }
    closedir(leases);
}
