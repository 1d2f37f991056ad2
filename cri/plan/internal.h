/* Shared by the files that plan. */
#pragma once

#include "cri/plan/plan.h"

/* Fails with ENOTSUP: "a zone cannot have FEATURE: WHY". */
int plan_refuse(struct err *e, const char *feature, const char *why);

/* `text` as zoned takes it for a name, cut short enough to end with the start of `id`. */
char *plan_name(struct pool *pool, const char *text, const char *id);

/* These arguments may be NULL. */
int plan_check_namespaces(const Runtime__V1__NamespaceOption *namespaces, struct err *e);
int plan_check_selinux(const Runtime__V1__SELinuxOption *options, struct err *e);
int plan_check_resources(const Runtime__V1__LinuxContainerResources *resources, struct err *e);
int plan_user_namespace(struct pool *pool, const Runtime__V1__NamespaceOption *namespaces,
                        Hedge__V1__CreateRequest *zone, struct err *e);

/* That the container and its mounts ask for the user namespace of their pod. */
int plan_check_users(const struct plan_site *site, const Runtime__V1__ContainerConfig *config, struct err *e);

/* Our schema leaves out the field `windows`, which has this number in `config`. */
int plan_check_not_windows(const ProtobufCMessage *config, uint32_t number, struct err *e);

struct choices {
    char *kernel, *mode;     /* or NULL */
    char *old_pod;           /* or NULL */
    uint64_t memory_bytes;   /* or 0 */
    uint32_t sleep_after_ms; /* or 0 */
    Hedge__V1__Policy *policy;
};
int plan_read_annotations(struct pool *pool, const struct settings *settings,
                          const Runtime__V1__PodSandboxConfig *pod, uint64_t limit, struct choices *choices,
                          struct err *e);

/* Fills in the user, `privileged` and the confinement. `security` may be NULL. */
int plan_security(struct pool *pool, const Runtime__V1__LinuxContainerSecurityContext *security,
                  Hedge__V1__RunRequest *run, struct err *e);

Hedge__V1__Mount *plan_mount(struct pool *pool, const struct plan_site *site, const Runtime__V1__Mount *mount,
                             struct err *e);
int plan_gpu_files(struct pool *pool, const struct plan_site *site,
                   const Runtime__V1__ContainerConfig *config, Hedge__V1__Confinement *confinement,
                   struct err *e);
Hedge__V1__Mount *plan_device(struct pool *pool, const struct plan_site *site,
                              const Runtime__V1__Device *device, struct err *e);

/* Fills in the volume for a path that is the node's own. */
void plan_share(struct pool *pool, const struct plan_site *site, const Runtime__V1__Mount *wanted,
                Hedge__V1__Mount *mount);

/* Where the node's `inner` lies within its `outer`, whatever their mounts call them: a relative path, or
 * NULL. */
char *plan_place_within(struct pool *pool, const struct plan_site *site, const char *inner,
                        const char *outer);

/* kubelet's, with a slash at the end. */
char *plan_pod_directory(struct pool *pool, const struct plan_site *site);
