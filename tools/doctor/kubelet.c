/* kubelet's settings, put together as it does: its file, then its drop-ins, then its flags. */
#include <fts.h>
#include <glob.h>
#include <sys/stat.h>

#include "lib/config-yaml.h"
#include "lib/file.h"
#include "lib/text.h"
#include "tools/doctor/doctor.h"

#define STATISTICS_GATE "PodAndContainerStatsFromCRI"

struct kubelet {
    char *process;   /* its directory in /proc, or NULL if it does not run */
    char *arguments; /* with a NUL after each */
    size_t size;
    char *runtime, *images, *gate;
};

static void kubelet_free(struct kubelet *kubelet)
{
    free(kubelet->process), free(kubelet->arguments);
    free(kubelet->runtime), free(kubelet->images), free(kubelet->gate);
}

static void find_process(const struct examination *exam, struct kubelet *kubelet)
{
    scoped_free char *pattern = xasprintf("%s/proc/[0-9]*", exam->root);
    scoped(globfree) glob_t all = {0};
    glob(pattern, 0, NULL, &all);
    for (size_t i = 0; i < all.gl_pathc && !kubelet->process; i++) {
        scoped_free char *name = exam_read(exam, "%s/comm", all.gl_pathv[i] + strlen(exam->root)),
                         *path = xasprintf("%s/cmdline", all.gl_pathv[i]);
        struct err ignored; /* it has ended */
        if (name && text_equal(name, "kubelet") &&
            (kubelet->arguments = file_read(AT_FDCWD, path, MIB, &kubelet->size, &ignored)))
            kubelet->process = xstrdup(all.gl_pathv[i]);
    }
}

/* The value of the next such flag after `from`, which is an earlier value or NULL. */
static const char *next_flag(const struct kubelet *kubelet, const char *name, const char *from)
{
    const char *word = from ?: kubelet->arguments, *end = word ? kubelet->arguments + kubelet->size : NULL;
    while (word && (word += strlen(word) + 1) < end) {
        const char *rest = text_after(word, name);
        if (rest && (*rest == '=' || (*rest == '\0' && rest + 1 < end)))
            return rest + 1;
    }
    return NULL;
}

static const char *last_flag(const struct kubelet *kubelet, const char *name)
{
    const char *last = NULL;
    for (const char *value; (value = next_flag(kubelet, name, last));)
        last = value;
    return last;
}

static void replace(char **setting, const char *value)
{
    if (value) {
        free(*setting);
        *setting = xstrdup(value);
    }
}

static const char *scalar_of(const yaml_node_t *node)
{
    return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static yaml_node_t *member(yaml_document_t *document, const yaml_node_t *map, const char *key)
{
    if (!map || map->type != YAML_MAPPING_NODE)
        return NULL;
    for (const yaml_node_pair_t *pair = map->data.mapping.pairs.start; pair < map->data.mapping.pairs.top;
         pair++)
        if (text_equal(scalar_of(yaml_document_get_node(document, pair->key)) ?: "", key))
            return yaml_document_get_node(document, pair->value);
    return NULL;
}

static int take_file(struct kubelet *kubelet, const char *path, struct err *e)
{
    scoped(yaml_document_delete) yaml_document_t file = {0};
    if (config_yaml_load(path, &file, e) < 0)
        return -1;
    const yaml_node_t *top = yaml_document_get_root_node(&file);
    replace(&kubelet->runtime, scalar_of(member(&file, top, "containerRuntimeEndpoint")));
    replace(&kubelet->images, scalar_of(member(&file, top, "imageServiceEndpoint")));
    replace(&kubelet->gate, scalar_of(member(&file, member(&file, top, "featureGates"), STATISTICS_GATE)));
    return 0;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static int take_drop_ins(struct kubelet *kubelet, char *directory, struct err *e)
{
    FTS *tree = fts_open((char *[]){directory, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name);
    int result = tree ? 0 : err_sys(e, "read %s", directory);
    for (const FTSENT *entry; result == 0 && (entry = fts_read(tree));)
        if (entry->fts_errno)
            result = err_code(e, entry->fts_errno, "read %s", entry->fts_path);
        else if (!S_ISDIR(entry->fts_statp->st_mode) &&
                 text_equal(strrchr(entry->fts_name, '.') ?: "", ".conf"))
            result = take_file(kubelet, entry->fts_path, e);
    if (tree)
        fts_close(tree);
    return result;
}

/* As its process sees it. */
static char *path_in_flag(const struct kubelet *kubelet, const char *name)
{
    const char *path = last_flag(kubelet, name);
    return path && *path ? xasprintf("%s/%s%s", kubelet->process, *path == '/' ? "root" : "cwd/", path)
                         : NULL;
}

static int read_running(struct kubelet *kubelet, struct err *e)
{
    scoped_free char *file = path_in_flag(kubelet, "--config"), *more = path_in_flag(kubelet, "--config-dir");
    if ((file && take_file(kubelet, file, e) < 0) || (more && take_drop_ins(kubelet, more, e) < 0))
        return -1;
    replace(&kubelet->runtime, last_flag(kubelet, "--container-runtime-endpoint"));
    replace(&kubelet->images, last_flag(kubelet, "--image-service-endpoint"));
    for (const char *gates = NULL; (gates = next_flag(kubelet, "--feature-gates", gates));)
        replace(&kubelet->gate, text_after(strstr(gates, STATISTICS_GATE "=") ?: "", STATISTICS_GATE "="));
    return 0;
}

static bool leads_to(const char *endpoint, const char *socket)
{
    const char *path = text_after(endpoint, "unix://") ?: endpoint;
    return text_equal(path, socket) || text_equal(text_after(path, "/var") ?: "", socket);
}

static void judge(struct examination *exam, const struct kubelet *kubelet)
{
    if (!exam_has(exam, "/proc/xen") &&
        exam_has(exam, "/etc/systemd/system/multi-user.target.wants/hedge-join.service")) {
        found_ok(exam, "hedge-join.service points it at Hedge when Xen boots");
        return;
    }
    size_t before = exam->count;
    const char *directory = exam->settings->runtime_directory;
    scoped_free char *socket =
        xasprintf("%s%scri.sock", directory, directory[strlen(directory) - 1] == '/' ? "" : "/");
    if (!leads_to(kubelet->runtime ?: "", socket))
        found(exam, GRADE_PROBLEM, "Set containerRuntimeEndpoint to that, and restart kubelet",
              "its runtime is %s, not unix://%s", kubelet->runtime ?: "the default", socket);
    if (kubelet->images && *kubelet->images && !leads_to(kubelet->images, socket))
        found(exam, GRADE_PROBLEM, "Remove imageServiceEndpoint, and restart kubelet",
              "it pulls through %s, where zones cannot get images", kubelet->images);
    /* Go's and YAML's ways to write true. */
    if (!kubelet->gate || !(strspn(kubelet->gate, "1tTyY") || strcasecmp(kubelet->gate, "on") == 0))
        found(exam, GRADE_WARNING, "Set the feature gate " STATISTICS_GATE ", and restart kubelet",
              "it will report no usage for pods in zones");
    scoped_free char *mounts =
        kubelet->process ? exam_read(exam, "%s/mountinfo", kubelet->process + strlen(exam->root)) : NULL;
    if (mounts && !strstr(mounts, " /proc/meminfo "))
        found(exam, GRADE_WARNING,
              "Put /usr/sbin/hedge-kubelet before its command line, and start it after zoned",
              "it counts only the root zone's memory");
    if (exam->count == before)
        found_ok(exam, "%s",
                 kubelet->process ? "it runs, and is set up for Hedge" : "its file is set up for Hedge");
}

void examine_kubelet(struct examination *exam)
{
    exam->subject = "kubelet";
    scoped(kubelet_free) struct kubelet kubelet = {0};
    find_process(exam, &kubelet);
    scoped_free char *usual =
        xasprintf("%s%s/config.yaml", exam->root, exam->settings->kubernetes.kubelet_directory);
    struct err e;
    if ((kubelet.process ? read_running(&kubelet, &e) : take_file(&kubelet, usual, &e)) == 0)
        judge(exam, &kubelet);
    else if (!kubelet.process && e.code == ENOENT)
        found_ok(exam, "there is none; only pods need it");
    else
        found(exam, GRADE_WARNING, e.code == EACCES ? "Run this as root" : "Mend that file",
              "its settings cannot be read: %s", e.text);
}
