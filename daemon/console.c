#include "daemon/console.h"

#include "daemon/warden/log.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/text.h"

enum { QUOTE_MAX = 200, LINES_LOGGED_MAX = 100 };

struct quote {
    char line[QUOTE_MAX + 1], best[QUOTE_MAX + 1];
    size_t used;
    int best_rank, lines_to_log;
    const char *zone;
};

/* The last line will do, unless one names a cause: a stack trace follows those. */
static void end_line(struct quote *quote)
{
    quote->line[quote->used] = '\0';
    if (quote->used > 0 && quote->lines_to_log-- > 0)
        log_warning("console of %s: %s", quote->zone, text_make_printable(quote->line));
    int rank = strstr(quote->line, "zone-init:") || strstr(quote->line, "Kernel panic");
    if (quote->used > 0 && rank >= quote->best_rank) {
        memcpy(quote->best, quote->line, sizeof quote->best);
        quote->best_rank = rank;
    }
    quote->used = 0;
}

void console_add_last_words(struct zone *zone)
{
    struct err ignored; /* the reason stands without a quotation */
    /* The log of a zone that failed to start goes with it. */
    struct quote quote = {.lines_to_log = zone->removing ? LINES_LOGGED_MAX : 0, .zone = zone->info->name};
    struct log_reader *reader = log_reader_open(zone->log_directory, LOG_CONSOLE, 0, &ignored);
    struct log_record record;
    for (size_t read = 0;
         reader && read < LOG_CONSOLE_LIMIT && log_reader_next(reader, &record, &ignored) > 0;
         read += record.size + 1)
        for (size_t i = 0; record.kind == LOG_STDOUT && i < record.size; i++)
            if (record.data[i] == '\n' || record.data[i] == '\r')
                end_line(&quote);
            else if (quote.used < QUOTE_MAX)
                quote.line[quote.used++] = (char)record.data[i];
    log_reader_close(reader);
    end_line(&quote);
    if (!*quote.best)
        return;
    scoped_free char *reason =
        xasprintf("%s; its console says \"%s\"", zone->info->reason, text_make_printable(quote.best));
    message_set_text(&zone->info->reason, reason);
}
