#include "orchestrator/survey.h"

#include <pthread.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/message.h"
#include "lib/text.h"
#include "orchestrator/health.h"
#include "orchestrator/releases.h"

/* hypervisor/hedge-boot writes the last two. */
#define RUNNING_XEN "/sys/hypervisor/properties/buildid"
#define INSTALLED_XEN "/boot/hedge/installed"
#define GRUB_VARIABLES "/boot/grub/grubenv"

static char *read_or_empty(const char *path)
{
    struct err ignored;
    return file_read(AT_FDCWD, path, 64 * KIB, NULL, &ignored) ?: xstrdup("");
}

/* Linux gives its bytes. */
static char *running_xen_id(void)
{
    size_t size = 0;
    scoped_free char *id = file_read(AT_FDCWD, RUNNING_XEN, 4 * KIB, &size, &(struct err){0});
    char *text = xcalloc(2 * size + 1, 1);
    if (id)
        text_hex(id, size, text);
    return text;
}

static void describe_xen(Hedge__V1__ServiceList *list)
{
    scoped_free char *installed = read_or_empty(INSTALLED_XEN), *running = running_xen_id();
    *strchrnul(installed, '\n') = '\0';
    scoped_free char *variables = read_or_empty(GRUB_VARIABLES),
                     *tried = xasprintf("\nhedge_tried=%s\n", installed);
    bool differs = *installed && !text_equal(installed, running);
    list->xen_fell_back = differs && strstr(variables, tried);
    list->reboot_pending = differs;
}

/* Reading the programs takes a while, and whatever installs them changes their directories. */
static struct release find_installed_release(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct release known;
    static struct timespec known_at[2];
    struct stat programs = {0}, helpers = {0};
    stat(INSTALLED_PREFIX "/sbin", &programs);
    stat(INSTALLED_PREFIX "/libexec/hedge", &helpers);
    struct timespec changed_at[] = {programs.st_ctim, helpers.st_ctim};
    pthread_mutex_lock(&lock);
    if (memcmp(known_at, changed_at, sizeof known_at) != 0 &&
        release_identify(INSTALLED_PREFIX, &known, &(struct err){0}) < 0)
        known = (struct release){""};
    memcpy(known_at, changed_at, sizeof known_at);
    struct release installed = known;
    pthread_mutex_unlock(&lock);
    return installed;
}

struct survey survey_take(const struct settings *settings, uint64_t timeout_ms)
{
    struct survey survey = {0};
    struct release installed = find_installed_release();
    Hedge__V1__Service services[DAEMON_COUNT], *pointers[DAEMON_COUNT];
    struct err problems[DAEMON_COUNT];
    Hedge__V1__ServiceList list = HEDGE__V1__SERVICE_LIST__INIT;
    list.services = pointers, list.n_services = DAEMON_COUNT;
    for (enum daemon_index daemon = 0; daemon < DAEMON_COUNT; daemon++) {
        const Hedge__V1__DaemonReport *report = survey.reports[daemon] =
            daemon_ask_report(settings, daemon, timeout_ms, &problems[daemon]);
        Hedge__V1__Service *service = pointers[daemon] = &services[daemon];
        hedge__v1__service__init(service);
        service->name = (char *)daemons[daemon].name;
        service->hangs = health_count_hangs(daemon);
        service->healthy = report != NULL;
        if (report) {
            service->version = report->version;
            service->release = report->release;
            service->started_at = report->started_at;
            service->configuration_problem = report->configuration_problem;
        } else {
            service->problem = text_make_printable(problems[daemon].text);
        }
        if (!text_equal(release_of(daemon).name, installed.name))
            list.pending_release = installed.name;
    }
    describe_xen(&list);
    survey.list = message_copy(&list);
    return survey;
}

void survey_free(struct survey *survey)
{
    message_free(survey->list);
    for (size_t i = 0; i < DAEMON_COUNT; i++)
        message_free(survey->reports[i]);
}
