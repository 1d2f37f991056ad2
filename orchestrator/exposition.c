#include "orchestrator/exposition.h"

#include <fnmatch.h>

#include "lib/tally.h"
#include "lib/text.h"
#include "lib/units.h"

void expose_family(struct exposition *exposition, const char *name, const char *help)
{
    const char *type = fnmatch("*_total", name, 0) == 0              ? "counter"
                       : fnmatch("*_duration_seconds", name, 0) == 0 ? "histogram"
                                                                     : "gauge";
    exposition->family = name;
    fprintf(exposition->out, "# HELP hedge_%s %s\n# TYPE hedge_%s %s\n", name, help, name, type);
}

static void write_label(FILE *out, bool is_first, const char *name, const char *value)
{
    scoped_free char *printable = text_make_printable(xstrdup(value));
    fprintf(out, "%c%s=\"", is_first ? '{' : ',', name);
    for (const char *rest = printable; *rest;) {
        size_t plain = strcspn(rest, "\\\"");
        fwrite(rest, 1, plain, out);
        rest += plain;
        if (*rest)
            fprintf(out, "\\%c", *rest++);
    }
    fputc('"', out);
}

static void write_sample(const struct exposition *exposition, const char *suffix, const char *const *labels,
                         const char *bound, double value)
{
    size_t count = 0;
    fprintf(exposition->out, "hedge_%s%s", exposition->family, suffix);
    for (; labels && *labels; labels += 2)
        write_label(exposition->out, count++ == 0, labels[0], labels[1]);
    if (bound)
        write_label(exposition->out, count++ == 0, "le", bound);
    fprintf(exposition->out, "%s %.15g\n", count ? "}" : "", value);
}

void expose_sample(const struct exposition *exposition, const char *const *labels, double value)
{
    write_sample(exposition, "", labels, NULL, value);
}

void expose_histogram(const struct exposition *exposition, const char *const *labels,
                      const Hedge__V1__Tally *tally)
{
    for (size_t i = 0; i < MIN(tally->n_within, TALLY_BOUNDS); i++) {
        char bound[24];
        snprintf(bound, sizeof bound, "%g", (double)tally_bounds_ms[i] / 1000);
        write_sample(exposition, "_bucket", labels, bound, (double)tally->within[i]);
    }
    write_sample(exposition, "_bucket", labels, "+Inf", (double)tally->count);
    write_sample(exposition, "_sum", labels, NULL, (double)tally->total_ns / NS_PER_S);
    write_sample(exposition, "_count", labels, NULL, (double)tally->count);
}

void expose_single(struct exposition *exposition, const char *name, const char *help, double value)
{
    expose_family(exposition, name, help);
    expose_sample(exposition, NULL, value);
}
