/* holdings [xenstore PATH | names GLOB | lines GLOB]...: prints Xen's domains, then each thing asked for
 * behind its argument and a tab. A script for this starts a dozen programs, which under emulation takes over
 * a second after every test. */
#include <err.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xenctrl.h>
#include <xenstore.h>

static void print_domains(void)
{
    xc_interface *xen = xc_interface_open(NULL, NULL, 0);
    xc_domaininfo_t domains[256];
    int count = xen ? xc_domain_getinfolist(xen, 0, sizeof domains / sizeof *domains, domains) : -1;
    if (count < 0)
        err(1, "list the domains");
    for (int i = 0; i < count; i++)
        printf("domain\t%d\n", domains[i].domain);
    xc_interface_close(xen);
}

static void print_keys(struct xs_handle *store, const char *path)
{
    unsigned count = 0;
    char **keys = xs_directory(store, XBT_NULL, path, &count);
    if (!keys && errno != ENOENT)
        err(1, "list %s", path);
    for (unsigned i = 0; keys && i < count; i++)
        printf("%s\t%s\n", path, keys[i]);
    free(keys);
}

/* The file may have gone since it was listed. */
static void print_lines(const char *label, const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    for (char line[8192]; fgets(line, sizeof line, file);)
        printf("%s\t%.*s\n", label, (int)strcspn(line, "\n"), line);
    fclose(file);
}

int main(int argc, char **argv)
{
    print_domains();
    struct xs_handle *store = xs_open(0);
    if (!store)
        err(1, "open xenstore");
    for (int i = 1; i + 1 < argc; i += 2) {
        const char *kind = argv[i], *place = argv[i + 1];
        glob_t found = {0};
        if (strcmp(kind, "xenstore") == 0)
            print_keys(store, place);
        else
            glob(place, GLOB_NOSORT, NULL, &found);
        for (size_t n = 0; n < found.gl_pathc; n++) {
            if (strcmp(kind, "lines") == 0)
                print_lines(place, found.gl_pathv[n]);
            else
                printf("%s\t%s\n", place, found.gl_pathv[n]);
        }
        globfree(&found);
    }
    xs_close(store);
    return 0;
}
