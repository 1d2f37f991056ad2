/* A warden's end against a zone that rewrites the shared pages between any two of its instructions. Each
 * access faults, and the handler plays the zone, so a seed gives the same race on every run. */
#include <signal.h>
#include <sys/mman.h>

#include "idm/ring.h"
#include "tests/unit/idm-testing.h"

enum { SEEDS = 300, FRAMES = 8, SIZE_MAX_SENT = 40, TRAP_FLAG = 0x100, ONE_ACCESS_IN = 40 };
/* Of the rings, only the first pages are in use, and so worth a fault. */
enum { PAGES_SIZE = IDM_PAGE_SIZE + 2 * IDM_RING_SIZE, FROM_ZONE = IDM_PAGE_SIZE + IDM_RING_SIZE };

static uint8_t *pages, *faulted;
static uint64_t dice;
static unsigned accesses, messages;
static struct err e;

static void protect(uint8_t *page, int access)
{
    if (mprotect(page, IDM_PAGE_SIZE, access) < 0)
        abort();
}

static void protect_all(int access)
{
    protect(pages, access);
    protect(pages + FROM_ZONE, access);
}

/* NOLINTBEGIN(bugprone-signal-handler, cert-sig30-c): both come only from this thread's own instructions */
static void before_access(int number, siginfo_t *info, void *context)
{
    uint8_t *address = info->si_addr;
    faulted = address - (uintptr_t)address % IDM_PAGE_SIZE;
    if (number != SIGSEGV || (faulted != pages && faulted != pages + FROM_ZONE))
        abort();
    protect(faulted, PROT_READ | PROT_WRITE);
    /* Near what is about to be read, which is most likely what has just been checked. */
    if (draw(&dice, ONE_ACCESS_IN) == 0)
        faulted[(address - faulted + draw(&dice, 16)) % IDM_PAGE_SIZE] =
            draw(&dice, draw(&dice, 2) ? 4 : 256);
    accesses++;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}

static void after_access(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    protect(faulted, PROT_NONE);
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}
/* NOLINTEND(bugprone-signal-handler, cert-sig30-c) */

static int received(void *owner, const struct idm_message *message, struct err *error)
{
    (void)owner, (void)error;
    assert_in_range(message->size, 0, IDM_FROM_ZONE_MAX);
    unsigned before = accesses;
    free(message->size ? xmemdup(message->untrusted_data, message->size) : NULL);
    assert_int_equal(accesses, before);
    messages++;
    return IDM_CONSUMED;
}

static void write_an_honest_epoch(struct idm_header *header)
{
    struct ring ring = {.shared = &header->from_zone, .bytes = pages + FROM_ZONE};
    struct idm_hello hello = {IDM_VERSION, IDM_VERSION, .instance = 1};
    header->epoch_granted = header->epoch_asked;
    ring_write(&ring, &(struct idm_frame){.type = IDM_FRAME_HELLO, .size = sizeof hello}, &hello, &e);
    for (uint32_t i = 0, offset = 0; i < FRAMES; i++) {
        uint32_t size = draw(&dice, SIZE_MAX_SENT);
        ring_write(&ring, &(struct idm_frame){IDM_FRAME_DATA, 1, size, size, offset}, pattern(i), &e);
        offset += size + IDM_MESSAGE_COST;
    }
}

/* Returns whether the link broke. The sanitizers do most of the judging. */
static bool race(uint64_t seed)
{
    static const struct idm_handlers handlers = {accept_any_stream, received, NULL, do_nothing};
    struct idm_header *header = (void *)pages;
    dice = seed;
    memset(pages, 0, PAGES_SIZE);
    struct idm *warden = idm_new(IDM_WARDEN, 1, &handlers, NULL);
    idm_attach(warden, &(struct idm_memory){header, pages + IDM_PAGE_SIZE, do_nothing, NULL});
    write_an_honest_epoch(header);
    protect_all(PROT_NONE);
    int result = 0;
    for (int round = 0; round < 2 && result >= 0; round++)
        result = idm_pump(warden, &e);
    protect_all(PROT_READ | PROT_WRITE);
    idm_free(warden);
    assert_true(result >= 0 || e.code == EPROTO);
    return result < 0;
}

static void only_private_copies_are_checked_and_offered(void **state)
{
    (void)state;
    pages = mmap(NULL, PAGES_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = before_access, .sa_flags = SA_SIGINFO}, NULL);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = after_access, .sa_flags = SA_SIGINFO}, NULL);
    unsigned broken = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        broken += race(seed);
    assert_in_range(broken, SEEDS / 10, SEEDS - SEEDS / 10);
    assert_in_range(messages, SEEDS, UINT32_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_private_copies_are_checked_and_offered)};
    return cmocka_run_group_tests_name("idm-racing-peer", tests, NULL, NULL);
}
