#include "cri/image/kernels.h"

#include "daemon/image/reference.h"
#include "lib/driver-settings.h"
#include "lib/driver.h"
#include "lib/gpu-share.h"
#include "lib/gpu.h"
#include "lib/patterns.h"
#include "lib/text.h"

static bool is_spelling_of(const struct reference *kernel, const char *text)
{
    struct reference spelt;
    struct err not_a_name;
    return reference_parse(text, &spelt, &not_a_name) == 0 &&
           text_equal(reference_full(&spelt).text, reference_full(kernel).text);
}

bool kernel_is_default(const struct settings *settings, const char *name)
{
    struct reference kernel;
    struct err not_a_name;
    return reference_parse(name, &kernel, &not_a_name) == 0 &&
           is_spelling_of(&kernel, settings->zones.kernel);
}

bool image_is_for_drivers(const struct settings *settings, const char *name)
{
    struct reference image;
    struct err not_a_name;
    if (reference_parse(name, &image, &not_a_name) < 0)
        return false;
    bool found = is_spelling_of(&image, DRIVER_IMAGE) || is_spelling_of(&image, DRIVER_KERNEL) ||
                 is_spelling_of(&image, GPU_SERVER_IMAGE);
    for (size_t i = 0; i < settings->driver_count; i++)
        found |= is_spelling_of(&image, settings->drivers[i].kernel) ||
                 is_spelling_of(&image, driver_image(&settings->drivers[i]));
    for (size_t i = 0; i < settings->gpu_count; i++)
        found |= is_spelling_of(&image, settings->gpus[i].kernel) ||
                 (gpu_has_wiper(&settings->gpus[i]) && is_spelling_of(&image, settings->gpus[i].wiper));
    return found;
}

bool kernel_is_allowed(const struct settings *settings, const char *name)
{
    struct reference kernel;
    struct err not_a_name;
    if (reference_parse(name, &kernel, &not_a_name) < 0)
        return false;
    /* A shorter form may name another image: without its tag, it means "latest". */
    const struct reference_text forms[] = {reference_full(&kernel), reference_short(&kernel),
                                           reference_short_repository(&kernel)};
    bool allowed =
        is_spelling_of(&kernel, settings->zones.kernel) || patterns_match(settings->kubernetes.kernels, name);
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        allowed |= is_spelling_of(&kernel, forms[i].text) &&
                   patterns_match(settings->kubernetes.kernels, forms[i].text);
    return allowed;
}
