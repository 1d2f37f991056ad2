#include <glob.h>
#include <time.h>

#include "lib/command.h"
#include "lib/file.h"
#include "lib/settings.h"
#include "lib/text-file.h"
#include "lib/text.h"
#include "tools/zonectl/archive-file.h"
#include "tools/zonectl/json.h"
#include "tools/zonectl/redact.h"
#include "tools/zonectl/verb.h"

enum { NAME_MAX_IN_TAR = 100, ANSWER_TIMEOUT_MS = 20000 };

static const char *given_path;

static const struct option_spec options[] = {
    {'w', "write", "FILE", option_text, &given_path, "the archive to make (default: hedge-support-TIME.tar)"},
    {0},
};

/* $0 is zonectl. None of these shows a container's arguments, environment, files or output. */
static const struct {
    const char *file, *script;
} reports[] = {
    {"version.txt",
     "\"$0\" version; uname -a; cat /proc/cmdline /etc/os-release; dpkg-query -W 'hedge*' zonectl"},
    {"status.json", "\"$0\" status -o json"},
    {"doctor.txt", "\"$0\" doctor"},
    {"pool.json", "\"$0\" pool -o json"},
    {"images.json", "\"$0\" image ls -o json"},
    {"events.jsonl", "\"$0\" events --since 1 --no-follow --no-processes -o json"},
    {"metrics.txt", "\"$0\" metrics"},
    {"units.txt",
     "systemctl list-units --all --no-pager 'zone*' 'hedge*' kubelet.service containerd.service"},
    {"journal.txt", "journalctl --no-pager -o short-iso-precise -n 10000 -u 'zone*' -u 'hedge*'"},
    {"kernel.txt", "dmesg"},
    {"resources.txt", "cat /proc/meminfo; df; ip -brief address"},
};

static int add(struct archive *archive, const char *name, const char *text, struct err *e)
{
    scoped_free char *clean = redact_urls(text), *short_name = xstrndup(name, NAME_MAX_IN_TAR);
    return archive_begin(archive, short_name, e) < 0 ? -1 : archive_append(archive, clean, strlen(clean), e);
}

/* What fails is often just what the report is about, so its complaint is kept and the rest goes on. */
static int add_reports(struct archive *archive, struct err *e)
{
    scoped_free char *self = realpath("/proc/self/exe", NULL);
    for (size_t i = 0; i < COUNT_OF(reports); i++) {
        struct err failure;
        scoped_free char *script = xasprintf("%s; true", reports[i].script);
        scoped_free char *text =
            command_output(command_of("timeout", "60", "sh", "-c", script, self ?: "zonectl"), &failure);
        if (add(archive, reports[i].file, text ?: failure.text, e) < 0)
            return -1;
    }
    return 0;
}

static int add_zones(struct archive *archive, struct err *e)
{
    struct err failure;
    Hedge__V1__Empty empty = HEDGE__V1__EMPTY__INIT;
    scoped_stream struct rpc_stream *stream = api_open(ZONES, "List", &empty, false, &failure);
    if (stream)
        rpc_stream_set_timeout(stream, ANSWER_TIMEOUT_MS);
    scoped_message Hedge__V1__ZoneList *list = stream ? rpc_stream_result(stream, &failure) : NULL;
    for (size_t z = 0; list && z < list->n_zones; z++)
        for (size_t c = 0; c < list->zones[z]->n_containers; c++)
            message_free(pointer_take(list->zones[z]->containers[c]->process));
    json_auto_t *json = list ? message_json(list) : NULL;
    scoped_free char *text = json ? json_dumps(json, JSON_INDENT(2)) : NULL;
    return add(archive, "zones.json", text ?: failure.text, e);
}

static int add_configuration(struct archive *archive, struct err *e)
{
    struct err failure;
    scoped_free char *text = text_file_read(SETTINGS_PATH, MIB, &failure);
    /* People keep old passwords in comments. */
    for (char *comment = text; comment && (comment = strchr(comment, '#'));) {
        const char *rest = comment + strcspn(comment, "\r\n");
        memmove(comment, rest, strlen(rest) + 1);
    }
    return add(archive, "hedge.yaml", text ?: failure.text, e);
}

static int add_logs(struct archive *archive, struct err *e)
{
    scoped(settings_free) struct settings settings = {0};
    struct err failure;
    const char *state = settings_load(&settings, SETTINGS_PATH, false, &failure) == 0
                            ? settings.state_directory
                            : "/var/lib/hedge";
    scoped_free char *pattern = xasprintf("%s/logs/{xen.log*,consoles/*.log}", state);
    scoped(globfree) glob_t found = {0};
    glob(pattern, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        scoped_free char *text = file_read(AT_FDCWD, found.gl_pathv[i], 8 * MIB, NULL, &failure);
        if (add(archive, found.gl_pathv[i] + strlen(state) + 1, text ?: failure.text, e) < 0)
            return -1;
    }
    return 0;
}

static int fill(struct archive *archive, const void *context, struct err *e)
{
    (void)context;
    return add_reports(archive, e) < 0 || add_zones(archive, e) < 0 || add_configuration(archive, e) < 0
               ? -1
               : add_logs(archive, e);
}

static int support_bundle(char **operands, struct err *e)
{
    (void)operands;
    if (verb_refuse_node(e) < 0)
        return -1;
    char directory[64];
    strftime(directory, sizeof directory, "hedge-support-%Y%m%dT%H%M%SZ", gmtime(&(time_t){time(NULL)}));
    return archive_make(given_path, directory, fill, NULL, e);
}

const struct verb support_bundle_verb = {
    .name = "support-bundle",
    .summary = "Write what a bug report needs of this machine to one archive",
    .details =
        "It has names, addresses and kernels' messages, but no container's arguments, environment, files or\n"
        "output, and no credentials.",
    .syntax = {.options = options},
    .run = support_bundle,
};
