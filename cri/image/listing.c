#include "cri/image/listing.h"

#include "daemon/image/reference.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

listing *listing_new(void)
{
    listing *list = xcalloc(1, sizeof *list);
    runtime__v1__list_images_response__init(list);
    return list;
}

static size_t index_of(char *const *names, size_t count, const char *name)
{
    size_t i = 0;
    while (i < count && !text_equal(names[i], name))
        i++;
    return i;
}

static void add_names(Runtime__V1__Image *image, char *const *names, size_t name_count)
{
    for (size_t i = 0; i < name_count; i++) {
        bool is_digest = strchr(names[i], '@');
        char ***list = is_digest ? &image->repo_digests : &image->repo_tags;
        size_t *count = is_digest ? &image->n_repo_digests : &image->n_repo_tags;
        if (index_of(*list, *count, names[i]) < *count)
            continue;
        *list = xreallocarray(*list, *count + 1, sizeof **list);
        (*list)[(*count)++] = xstrdup(names[i]);
    }
}

void listing_add(listing *list, const Runtime__V1__Image *image)
{
    Runtime__V1__Image *entry = listing_with_id(list, image->id);
    if (!entry) {
        list->images = xreallocarray(list->images, list->n_images + 1, sizeof *list->images);
        list->images[list->n_images++] = message_copy(image);
        return;
    }
    add_names(entry, image->repo_tags, image->n_repo_tags);
    add_names(entry, image->repo_digests, image->n_repo_digests);
    entry->size += image->size; /* kubelet takes it for what a removal frees */
    entry->pinned |= image->pinned;
}

void listing_add_zoned(listing *list, const Hedge__V1__Image *image, bool pinned)
{
    Runtime__V1__Image entry = RUNTIME__V1__IMAGE__INIT;
    entry.id = image->id;
    entry.size = image->stored_bytes;
    entry.pinned = pinned;
    scoped_free char *user = xstrndup(image->user, strcspn(image->user, ":"));
    Runtime__V1__Int64Value uid = RUNTIME__V1__INT64_VALUE__INIT;
    uint64_t number = 0;
    struct err not_a_number;
    if (number_parse(user, 0, INT64_MAX, &number, &not_a_number) == 0) {
        uid.value = (int64_t)number;
        entry.uid = &uid;
    } else {
        entry.username = user;
    }
    listing_add(list, &entry);
    Runtime__V1__Image *added = listing_with_id(list, image->id);
    add_names(added, image->names, image->n_names);
    add_names(added, image->repo_digests, image->n_repo_digests);
}

void listing_add_all(listing *list, const listing *more)
{
    for (size_t i = 0; more && i < more->n_images; i++)
        listing_add(list, more->images[i]);
}

Runtime__V1__Image *listing_with_id(const listing *list, const char *id)
{
    for (size_t i = 0; list && i < list->n_images; i++)
        if (text_equal(list->images[i]->id, id))
            return list->images[i];
    return NULL;
}

Runtime__V1__Image *listing_with_tag(const listing *list, const char *tag)
{
    for (size_t i = 0; list && i < list->n_images; i++) {
        Runtime__V1__Image *image = list->images[i];
        if (index_of(image->repo_tags, image->n_repo_tags, tag) < image->n_repo_tags)
            return image;
    }
    return NULL;
}

Runtime__V1__Image *listing_choose(const listing *list, const char *reference)
{
    struct reference name;
    struct err not_a_name;
    Runtime__V1__Image *named = reference_parse(reference, &name, &not_a_name) == 0
                                    ? listing_with_tag(list, reference_full(&name).text)
                                    : NULL;
    return named ?: list->n_images ? list->images[0] : NULL;
}

void listing_drop_tag(listing *list, const char *tag)
{
    Runtime__V1__Image *image = listing_with_tag(list, tag);
    if (!image)
        return;
    size_t i = index_of(image->repo_tags, image->n_repo_tags--, tag);
    free(image->repo_tags[i]);
    memmove(&image->repo_tags[i], &image->repo_tags[i + 1],
            (image->n_repo_tags - i) * sizeof *image->repo_tags);
}
