/* A pod's annotations: KEY=VALUE, with a NUL after each. */
#include "cri/plan/plan.h"
#include "tests/fuzz/fuzz.h"

bool fuzz(struct input input)
{
    static struct settings settings;
    struct err e;
    if (!settings.state_directory)
        require(settings_load(&settings, "absent", false, &e) == 0);
    scoped_pool pool = {0};
    Runtime__V1__PodSandboxConfig *pod = cri_new(&pool, pod_sandbox_config);
    pod->metadata = cri_new(&pool, pod_sandbox_metadata);
    pod->metadata->name = pod->metadata->namespace_ = pod->metadata->uid = "pod";
    while (input.size) {
        Runtime__V1__PodSandboxConfig__AnnotationsEntry *entry =
            cri_new(&pool, pod_sandbox_config__annotations_entry);
        char *text = pool_keep(&pool, as_text(input));
        take_bytes(&input, strlen(text) + 1);
        entry->key = strsep(&text, "=");
        entry->value = text ?: "";
        pool_append(&pool, pod, annotations, entry);
    }
    return plan_zone(&pool, &settings, (struct plan_bounds){0}, "01234567-89ab-4def-8123-456789abcdef", pod,
                     &e);
}
