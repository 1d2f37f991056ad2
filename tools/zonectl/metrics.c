#include <string.h>

#include "tools/zonectl/verb.h"

static int metrics(char **operands, struct err *e)
{
    (void)operands;
    scoped_message Hedge__V1__MetricsText *answer = api_ask_orchestrator("Metrics", e);
    if (!answer)
        return -1;
    output_write(STDOUT_FILENO, answer->text, strlen(answer->text));
    return 0;
}

const struct verb metrics_verb = {
    .name = "metrics",
    .summary = "Print what Prometheus would scrape",
    .run = metrics,
};
