/* Lists of images in the CRI's terms. A listing owns all that it holds, and message_free frees it. */
#pragma once

#include "lib/base.h"
#include "proto/cri.pb-c.h"
#include "proto/images.pb-c.h"

typedef Runtime__V1__ListImagesResponse listing;

never_null listing *listing_new(void);

/* Copies the image into the listing, or joins it to the entry with its id. */
void listing_add(listing *list, const Runtime__V1__Image *image);
void listing_add_zoned(listing *list, const Hedge__V1__Image *image, bool pinned);
void listing_add_all(listing *list, const listing *more);

/* Each returns NULL if there is none. `tag` is in full. */
Runtime__V1__Image *listing_with_id(const listing *list, const char *id);
Runtime__V1__Image *listing_with_tag(const listing *list, const char *tag);

/* Of the images that the stores found for `reference`, the one that it means: a name goes before an id. */
Runtime__V1__Image *listing_choose(const listing *list, const char *reference);

void listing_drop_tag(listing *list, const char *tag);
