#include "lib/spelling.h"

#include <ctype.h>
#include <string.h>

enum { WORD_MAX = 40 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Letters to add, drop, change or swap with their neighbour. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t cost[WORD_MAX + 1][WORD_MAX + 1] = {0};
    for (size_t i = 0; i <= WORD_MAX; i++)
        cost[i][0] = cost[0][i] = (uint8_t)i;
    for (size_t i = 1; i <= a_length; i++)
        for (size_t j = 1; j <= b_length; j++) {
            int changed = cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
            int best = MIN(changed, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    return cost[a_length][b_length];
}

void spelling_consider(struct spelling *spelling, const char *word)
{
    size_t typed_length = strlen(spelling->typed), length = strlen(word);
    if (typed_length > WORD_MAX || length > WORD_MAX)
        return;
    size_t distance = edit_distance(spelling->typed, typed_length, word, length);
    bool abbreviated = typed_length >= 3 && strncasecmp(spelling->typed, word, typed_length) == 0;
    bool close = abbreviated || distance <= (MAX(typed_length, length) + 1) / 3;
    if (close && (!spelling->nearest || distance < spelling->distance)) {
        spelling->nearest = word;
        spelling->distance = distance;
    }
}
