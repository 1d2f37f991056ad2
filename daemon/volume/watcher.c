#include "daemon/volume/watcher.h"

#include "lib/text.h"

/* A file that is replaced loses a link, which shows as IN_ATTRIB. */
enum { CHANGES = IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF };

static int on_event(sd_event_source *source, const struct inotify_event *event, void *userdata)
{
    (void)source, (void)event;
    const struct watcher *watcher = userdata;
    watcher->changed(watcher->owner);
    return 0;
}

static void drop_sources(sd_event_source **sources, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sd_event_source_disable_unref(sources[i]);
    free(sources);
}

/* The snapshot that follows tells what has become of a path that is missing. */
static int watch(struct watcher *watcher, sd_event *loop, const char *path, uint32_t flags, struct err *e)
{
    int result = sd_event_add_inotify(loop, &watcher->sources[watcher->source_count], path, CHANGES | flags,
                                      on_event, watcher);
    watcher->source_count += result >= 0;
    if (result == -ENOSPC)
        return err_set(e, ENOSPC, "the node is out of inotify watches (fs.inotify.max_user_watches)");
    return result >= 0 || result == -ENOENT || result == -ENOTDIR ? 0 : err_code(e, -result, "watch it");
}

int watcher_renew(struct watcher *watcher, sd_event *loop, const char *source, struct err *e)
{
    /* The old ones go last, so that the kernel keeps the watches that stay the same. */
    sd_event_source **old = watcher->sources;
    size_t old_count = watcher->source_count;
    watcher->sources = xcalloc(watcher->directory_count + 1, sizeof(void *));
    watcher->source_count = 0;
    int result = watch(watcher, loop, source, 0, e);
    for (size_t i = 0; i < watcher->directory_count && result == 0; i++) {
        scoped_free char *path = xasprintf("%s/%s", source, watcher->directories[i]);
        result = watch(watcher, loop, path, IN_ONLYDIR | IN_DONT_FOLLOW, e);
    }
    drop_sources(old, old_count);
    return result;
}

static void forget_directories(struct watcher *watcher)
{
    while (watcher->directory_count)
        free(watcher->directories[--watcher->directory_count]);
    free(pointer_take(watcher->directories));
}

bool watcher_learn(struct watcher *watcher, const struct snapshot *snapshot)
{
    char **directories = xcalloc(SNAPSHOT_DIRECTORIES_MAX, sizeof(void *));
    size_t count = 0;
    bool differs = false;
    for (size_t i = 0; i < snapshot->count; i++) {
        const struct snapshot_entry *entry = &snapshot->entries[i];
        if (entry->kind != ENTRY_KIND(DIRECTORY))
            continue;
        differs |= count >= watcher->directory_count || !text_equal(watcher->directories[count], entry->path);
        directories[count++] = xstrdup(entry->path);
    }
    forget_directories(watcher);
    watcher->directories = xreallocarray(directories, count + 1, sizeof(void *));
    watcher->directory_count = count;
    return differs;
}

void watcher_end(struct watcher *watcher)
{
    drop_sources(pointer_take(watcher->sources), watcher->source_count);
    watcher->source_count = 0;
    forget_directories(watcher);
}
