#include "tests/unit/warden-rig.h"

#include <signal.h>
#include <sys/mman.h>

#include "daemon/warden/launch.h"
#include "lib/file.h"
#include "lib/socket.h"

struct rig rig;
static struct err e;

void rig_make_directory(void)
{
    rig = (struct rig){.path = "/tmp/hedge-warden-XXXXXX"};
    assert_non_null(mkdtemp(rig.path));
    rig.dir = open(rig.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    assert_true(rig.dir >= 0);
}

void rig_remove_directory(void)
{
    fd_close(&rig.dir);
    assert_int_equal(tree_remove(rig.path, &e), 0);
}

void rig_limit_files(rlim_t size)
{
    struct rlimit limit;
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = MIN(size, limit.rlim_max);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static int call_opened(void *link_owner, struct idm_stream *stream, struct err *error)
{
    (void)link_owner, (void)error;
    idm_set_owner(stream, stream);
    rig.call = stream;
    return 0;
}

static int call_received(void *owner, const struct idm_message *message, struct err *error)
{
    (void)owner, (void)message, (void)error;
    rig.requests += !rig.zone_stalls;
    return rig.zone_stalls ? IDM_LATER : IDM_CONSUMED;
}

static void call_closed(void *owner)
{
    if (rig.call == owner)
        rig.call = NULL;
}

static void *map_shared(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(pages, MAP_FAILED);
    return pages;
}

void rig_open(void (*notify)(void *))
{
    static const struct idm_handlers handlers = {call_opened, call_received, NULL, call_closed};
    rig_make_directory();
    scoped_free char *path = xasprintf("%s/socket", rig.path);
    assert_true((rig.listener = socket_listen(path, &e)) >= 0);
    assert_int_equal(log_create(rig.dir, 1, getuid(), &e), 0);
    rig.pages = map_shared(sizeof *rig.pages);
    rig.console = map_shared(sizeof *rig.console);
    rig.zone = idm_new(IDM_ZONE, 1, &handlers, NULL);
    idm_attach(rig.zone, &(struct idm_memory){&rig.pages->header, rig.pages->rings, notify, NULL});
}

void rig_close(void)
{
    idm_free(rig.zone);
    munmap(rig.pages, sizeof *rig.pages);
    munmap(rig.console, sizeof *rig.console);
    fd_close(&rig.listener);
    rig_remove_directory();
}

struct warden *rig_new_warden(uint64_t instance, uint64_t (*clock)(void), void (*notify)(void *))
{
    struct warden_config config = {.zone = "test",
                                   .listener = rig.listener,
                                   .log_dir = rig.dir,
                                   .log_size = RIG_LOG_SIZE,
                                   .instance = instance,
                                   .clock = clock};
    struct warden *w = warden_new(&config, &e);
    if (!w)
        abort();
    console_attach(w, rig.console, notify, NULL);
    warden_attach(w, &(struct idm_memory){&rig.pages->header, rig.pages->rings, notify, NULL});
    return w;
}

void rig_zone_send(struct idm_stream *stream, const Hedge__Idm__FromZone *message)
{
    assert_int_equal(idm_send(stream, message, &e), 0);
}

void rig_console_write(const char *text)
{
    uint32_t index = rig.console->out_prod;
    while (*text)
        rig.console->out[index++ % sizeof rig.console->out] = *text++;
    __atomic_store_n(&rig.console->out_prod, index, __ATOMIC_RELEASE);
}

void rig_tell(struct framed *connection, const Hedge__Warden__ToWarden *message)
{
    assert_int_equal(framed_send(connection, &message->base, &e), 0);
}

struct framed rig_connect(const Hedge__Warden__ToWarden *first)
{
    scoped_free char *path = xasprintf("%s/socket", rig.path);
    struct framed connection = framed_make(socket_connect(path, &e), WARDEN_ANSWER_MAX);
    rig_tell(&connection, first);
    return connection;
}

bool rig_read_outputs(struct log_reader *reader, size_t size, size_t *count)
{
    struct log_record record;
    int found;
    while ((found = log_reader_next(reader, &record, &e)) == 1 && record.kind != LOG_EXIT) {
        assert_int_equal(record.size, size);
        assert_true(memcmp(record.data, pattern((*count)++), size) == 0);
    }
    assert_true(found >= 0);
    return found == 1;
}
