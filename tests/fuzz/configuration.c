/* hedge.yaml. */
#include "lib/settings.h"
#include "tests/fuzz/fuzz.h"

bool fuzz(struct input input)
{
    struct err e;
    struct settings settings;
    if (settings_load(&settings, as_file(input, "hedge.yaml"), true, &e) < 0)
        return false;
    settings_free(&settings);
    return true;
}
