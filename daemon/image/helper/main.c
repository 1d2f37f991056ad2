/* zone-image: fetches and unpacks images for zoned, which starts it once for each step. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "daemon/image/helper/helper.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

enum { PROGRESS_INTERVAL_MS = 200, SHORT_DIGEST_LENGTH = 12 };

static struct framed channel = {.fd = CHANNEL_FD, .limit = CHANNEL_MESSAGE_MAX};

void report_progress(const char *subject, const char *activity, uint64_t done, uint64_t total)
{
    static uint64_t last_time;
    static const char *last_activity;
    uint64_t now = monotonic_ns();
    bool is_milestone = activity != last_activity || done == 0 || done == total;
    if (!is_milestone && now - last_time < PROGRESS_INTERVAL_MS * NS_PER_MS)
        return;
    last_time = now;
    last_activity = activity;
    scoped_free char *shown =
        digest_is_valid(subject) ? xstrndup(digest_hex(subject), SHORT_DIGEST_LENGTH) : xstrdup(subject);
    Hedge__V1__ImageProgress progress = HEDGE__V1__IMAGE_PROGRESS__INIT;
    progress.subject = shown;
    progress.activity = (char *)activity;
    progress.done = done;
    progress.total = total;
    Hedge__Image__Report report = HEDGE__IMAGE__REPORT__INIT;
    report.progress = &progress;
    struct err e;
    if (channel_send(&channel, &report, -1, &e) < 0)
        _exit(EXIT_FAILURE);
}

int report_wanted(Hedge__Image__Contents *contents, struct err *e)
{
    Hedge__Image__Report report = HEDGE__IMAGE__REPORT__INIT;
    report.wanted = contents;
    if (channel_send(&channel, &report, -1, e) < 0)
        return -1;
    scoped_message Hedge__Image__Answer *answer =
        channel_receive(&channel, &hedge__image__answer__descriptor, -1, e);
    return answer ? answer->image_is_stored : -1;
}

static int run(const Hedge__Image__Request *request, Hedge__Image__Outcome *outcome, struct err *e)
{
    if (request->pull)
        return pull_run(request, outcome, e);
    return request->unpack ? unpack_run(request, outcome, e) : import_run(request, outcome, e);
}

int main(void)
{
    struct stat status;
    if (fstat(CHANNEL_FD, &status) < 0 || !S_ISSOCK(status.st_mode)) {
        fputs("zone-image is started by zoned; see `zonectl image --help`\n", stderr);
        return EXIT_FAILURE;
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    struct err e = {0};
    Hedge__Image__Outcome outcome = HEDGE__IMAGE__OUTCOME__INIT;
    scoped_message Hedge__Image__Request *request =
        channel_receive(&channel, &hedge__image__request__descriptor, -1, &e);
    if (!request || run(request, &outcome, &e) < 0) {
        hedge__image__outcome__init(&outcome);
        outcome.error_code = e.code;
        outcome.error_text = e.text;
    }
    Hedge__Image__Report report = HEDGE__IMAGE__REPORT__INIT;
    report.outcome = &outcome;
    return channel_send(&channel, &report, -1, &e) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
