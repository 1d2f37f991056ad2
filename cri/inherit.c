#include "cri/inherit.h"

#include "lib/message.h"
#include "lib/text.h"

void inherit_containers(struct pod *pod, const Hedge__V1__Zone *zone)
{
    Hedge__Cri__Pod *record = pod->record;
    if (!zone->taken_over_at)
        return;
    /* It may be that of an earlier call, whose answer was lost. */
    message_set_text(&record->id, zone->id);
    record->inherited = xcalloc(zone->n_containers + 1, sizeof(void *));
    for (size_t i = 0; i < zone->n_containers; i++) {
        Hedge__Cri__Inherited inherited = HEDGE__CRI__INHERITED__INIT;
        inherited.name = zone->containers[i]->name, inherited.image_id = zone->containers[i]->image_id;
        record->inherited[record->n_inherited++] = message_copy(&inherited);
    }
}

int inherit_container(const struct pod *pod, const Runtime__V1__ContainerMetadata *wanted,
                      Hedge__V1__RunRequest *run, struct err *e)
{
    /* Names end with a dot and the start of an id. */
    size_t stem = (size_t)(strrchr(run->name, '.') + 1 - run->name);
    for (size_t i = pod->record->n_inherited; wanted->attempt == 0 && i-- > 0;) {
        const Hedge__Cri__Inherited *inherited = pod->record->inherited[i];
        if (strncmp(inherited->name, run->name, stem) != 0)
            continue;
        if (!text_equal(inherited->image_id, run->image))
            return err_set(e, EINVAL, "container %.100s came with the image %s, and the pod names %s",
                           wanted->name, inherited->image_id, run->image);
        run->name = inherited->name;
        run->inherits = true;
        break;
    }
    return 0;
}
