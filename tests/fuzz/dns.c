/* DNS queries and answers. */
#include "network/names/dns.h"
#include "tests/fuzz/fuzz.h"

bool fuzz(struct input input)
{
    static struct dns_answer answer;
    struct dns_question question;
    if (!dns_read_question(input.data, input.size, &question))
        return false;
    require(question.end <= input.size && text_is_word(question.name.text, HOST_NAME_LENGTH_MAX, ""));
    dns_read_answer(input.data, input.size, &question, &answer);
    require(answer.alias_count <= DNS_ALIASES_MAX && answer.address_count <= DNS_ADDRESSES_MAX);
    scoped_free uint8_t *refusal = xmemdup(input.data, question.end);
    dns_refuse(refusal, DNS_NO_SUCH_NAME);
    return answer.address_count > 0;
}
