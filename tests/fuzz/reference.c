/* Images' names, and a registry's challenge. */
#include "daemon/image/reference.h"
#include "daemon/image/helper/registry.h"
#include "tests/fuzz/fuzz.h"

bool fuzz(struct input input)
{
    struct err e;
    scoped_free char *text = as_text(input);
    scoped_free char *realm = challenge_parameter(text, "realm");
    server_is_host(text, DOCKER_HUB);
    struct reference reference, again;
    if (reference_parse(text, &reference, &e) < 0)
        return realm != NULL;
    /* Both of its spellings mean the same image. */
    struct reference_text full = reference_full(&reference);
    require(reference_is_full(full.text));
    require(reference_parse(reference_short(&reference).text, &again, &e) == 0);
    require(text_equal(reference_full(&again).text, full.text));
    return true;
}
