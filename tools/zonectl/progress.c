#include "tools/zonectl/progress.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "lib/file.h"
#include "lib/text.h"
#include "lib/units.h"
#include "tools/zonectl/format.h"
#include "tools/zonectl/output.h"

enum { ROWS_MAX = 16, LINE_SIZE = 256, BAR_WIDTH = 20, REDRAW_MS = 100 };

struct row {
    char subject[80], activity[80];
    uint64_t done, total, updated;
};

static struct {
    pthread_mutex_t lock;
    struct row rows[ROWS_MAX];
    size_t count, drawn;
    uint64_t drawn_at;
    bool silent;
} board = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* A terminal that can move its cursor, or zeros. */
static struct winsize screen_size(void)
{
    struct winsize size = {0};
    if (text_equal(getenv("TERM") ?: "", "dumb") || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0)
        return (struct winsize){0};
    return (struct winsize){.ws_row = size.ws_row ?: 24, .ws_col = size.ws_col ?: 80};
}

static char *row_text(const struct row *row, bool live)
{
    char amount[96] = "", bar[BAR_WIDTH + 1] = "";
    if (live && row->done < row->total) {
        memset(bar, '=', (size_t)((double)row->done / (double)row->total * BAR_WIDTH));
        snprintf(amount, sizeof amount, " [%-*s] %s / %s", BAR_WIDTH, bar, size_format(row->done).text,
                 size_format(row->total).text);
    } else if (row->total || (live && row->done)) {
        snprintf(amount, sizeof amount, " %s", size_format(row->total ?: row->done).text);
    }
    return text_make_printable(
        xasprintf("%s%s%s%s", row->subject, *row->subject ? ": " : "", row->activity, amount));
}

static void redraw(struct winsize screen)
{
    char frame[(ROWS_MAX + 1) * (LINE_SIZE + 8)];
    size_t used = board.drawn ? (size_t)sprintf(frame, "\033[%zuA", board.drawn) : 0;
    for (size_t i = 0; i < board.count; i++) {
        scoped_free char *text = row_text(&board.rows[i], true);
        *character_skip(text, screen.ws_col - 1) = '\0';
        used += (size_t)sprintf(frame + used, "\r%.*s\033[K\n", LINE_SIZE, text);
    }
    write_all(STDERR_FILENO, frame, used);
    board.drawn = board.count;
    board.drawn_at = monotonic_ns();
}

/* When the board is full, a new subject takes the row that has been still for longest. */
static struct row *row_for(const char *subject, size_t room)
{
    struct row *stalest = board.rows;
    for (struct row *row = board.rows; row < board.rows + board.count; row++) {
        if (text_equal(row->subject, subject))
            return row;
        if (row->updated < stalest->updated)
            stalest = row;
    }
    return board.count < room ? &board.rows[board.count++] : stalest;
}

static void board_update(const struct row *news)
{
    struct winsize screen = screen_size();
    struct row *row = row_for(news->subject, screen.ws_row ? MIN(screen.ws_row - 1, ROWS_MAX) : ROWS_MAX);
    bool new_step = !text_equal(row->subject, news->subject) || !text_equal(row->activity, news->activity);
    *row = *news;
    if (screen.ws_row && (new_step || news->updated > board.drawn_at + REDRAW_MS * NS_PER_MS)) {
        redraw(screen);
    } else if (!screen.ws_row && new_step) {
        scoped_free char *text = row_text(row, false);
        dprintf(STDERR_FILENO, "%s\n", text);
    }
}

void progress_update(const char *subject, const char *activity, uint64_t done, uint64_t total)
{
    struct row news = {.done = done, .total = total, .updated = monotonic_ns()};
    snprintf(news.subject, sizeof news.subject, "%s", subject);
    snprintf(news.activity, sizeof news.activity, "%s", activity);
    pthread_mutex_lock(&board.lock);
    if (!board.silent)
        board_update(&news);
    pthread_mutex_unlock(&board.lock);
}

void progress_silence(void)
{
    pthread_mutex_lock(&board.lock);
    board.silent = true;
    pthread_mutex_unlock(&board.lock);
}

void progress_end(void)
{
    pthread_mutex_lock(&board.lock);
    if (board.drawn)
        redraw(screen_size());
    memset(board.rows, 0, sizeof board.rows);
    board.count = board.drawn = 0;
    pthread_mutex_unlock(&board.lock);
}

Hedge__V1__ImageProgress *progress_follow(struct rpc_stream *stream, struct err *e)
{
    scoped_message Hedge__V1__ImageProgress *last = NULL;
    Hedge__V1__ImageProgress *next = NULL;
    int received = 0;
    while ((received = rpc_stream_receive(stream, &next, e)) > 0) {
        message_free(last);
        last = next;
        if (*last->activity)
            progress_update(last->subject, last->activity, last->done, last->total);
    }
    progress_end();
    if (received == 0 && last && last->n_images > 0)
        return pointer_take(last);
    if (received == 0)
        err_record(e, EPROTO, "zoned ended the call without an image");
    return NULL;
}

void print_image_names(const Hedge__V1__ImageProgress *result)
{
    for (size_t i = 0; i < result->n_images; i++) {
        const Hedge__V1__Image *image = result->images[i];
        if (image->n_names == 0)
            say_line("%s", image->id);
        for (size_t n = 0; n < image->n_names; n++)
            say_line("%s", image->names[n]);
    }
}
