/* Each worker watches a mailbox of its own, and no lock is shared. A call spreads as a tree: the
 * caller offers it to eight workers, each of those to eight more, and so on. Unless several threads
 * call at once, an index always goes to the same worker.
 *
 * A thread waits only for workers that have taken up its offer, so a caller gets its result even if
 * they are all busy with other callers, or none could be started. */
#include "threads/pool.h"

#include "system/memory.h"
#include "threads/signal.h"

#include <stdatomic.h>

enum { BRANCHES = 8 };

typedef struct call {
    nbl_worker_task *task;
    void *argument;
    size_t count;
    int cpu; /* the caller's */
} call;

enum phase { ABSENT, IDLE, OFFERED, WORKING, DISMISSED };

typedef struct mailbox {
    _Alignas(NBL_LINE) nbl_signal phase;
    atomic_bool reserved; /* by a thread that makes an offer, until it withdraws it */
    const call *call;
    size_t index;
} mailbox;

static mailbox mailboxes[NBL_MAX_THREADS - 1];

static bool change_phase(mailbox *box, uint32_t from, uint32_t to)
{
    return box->phase.value == from && atomic_compare_exchange_strong(&box->phase.value, &from, to);
}

static void take_part(const call *c, nbl_worker *worker);

static void *serve(void *argument)
{
    mailbox *const box = argument;
    nbl_worker worker = {0};
    for (bool is_new = true; !change_phase(box, DISMISSED, ABSENT);) {
        if (!change_phase(box, OFFERED, WORKING)) {
            nbl_await_change(&box->phase, IDLE, true);
            continue;
        }
        if (is_new && box->call->cpu >= 0 && box->call->cpu == nbl_current_cpu())
            nbl_leave_cpu(box->call->cpu);
        is_new = false;
        worker.index = box->index;
        take_part(box->call, &worker);
        box->phase.value = IDLE;
        nbl_announce_change(&box->phase);
    }
    nbl_free(worker.memory);
    return NULL;
}

/* Starts the mailbox's worker if it has none. */
static bool offer(mailbox *box, const call *c, size_t index)
{
    box->call = c;
    box->index = index;
    if (atomic_exchange(&box->phase.value, OFFERED) == ABSENT && !nbl_start_thread(serve, box)) {
        box->phase.value = ABSENT;
        box->reserved = false;
        return false;
    }
    nbl_announce_change(&box->phase);
    return true;
}

static void withdraw(mailbox *box)
{
    if (!change_phase(box, OFFERED, IDLE))
        while (box->phase.value == WORKING)
            nbl_await_change(&box->phase, WORKING, false);
    box->reserved = false;
}

/* One call gets all the workers that it asks for. Several get more only while there are CPUs. */
static bool may_use(const call *c, size_t position)
{
    static _Atomic size_t cpus;
    if (position + 1 < c->count)
        return true;
    if (!cpus)
        cpus = nbl_usable_cpus();
    return position + 1 < cpus;
}

static mailbox *reserve_from(const call *c, size_t position)
{
    for (; may_use(c, position); position++)
        if (!mailboxes[position].reserved && !atomic_exchange(&mailboxes[position].reserved, true))
            return &mailboxes[position];
    return NULL;
}

static void take_part(const call *c, nbl_worker *worker)
{
    mailbox *offered[BRANCHES];
    const size_t first = worker->index * BRANCHES + 1;
    size_t count = 0;
    for (size_t position = first - 1; count < BRANCHES && first + count < c->count; count++) {
        mailbox *const box = offered[count] = reserve_from(c, position);
        if (!box || !offer(box, c, first + count))
            break;
        position = (size_t)(box - mailboxes) + 1;
    }
    c->task(c->argument, worker);
    while (count)
        withdraw(offered[--count]);
}

/* A process lasts as long as any of its threads, so the workers must not outlive their callers. */
static nbl_local has_called;
static _Atomic size_t callers;

static void caller_ends(void *unused NBL_UNUSED)
{
    if (--callers)
        return;
    for (mailbox *box = mailboxes; box < mailboxes + NBL_COUNT(mailboxes); box++)
        if (change_phase(box, IDLE, DISMISSED))
            nbl_announce_change(&box->phase);
}

void nbl_pool_run(nbl_worker_task *task, void *argument, size_t count)
{
    if (!nbl_get_local(&has_called) && nbl_set_local(&has_called, &callers, caller_ends))
        callers++;
    nbl_worker caller = {0};
    take_part(&(call){task, argument, count, nbl_current_cpu()}, &caller);
    nbl_free(caller.memory);
}

bool nbl_pool_is_awake(void)
{
    return mailboxes[0].phase.value != ABSENT && !mailboxes[0].phase.sleepers;
}

/* Only the forking thread lives on in a child. */
static void forget_workers(void)
{
    if (!has_called)
        return;
    for (mailbox *box = mailboxes; box < mailboxes + NBL_COUNT(mailboxes); box++)
        if (box->phase.value != ABSENT || box->reserved)
            memset(box, 0, sizeof *box);
    callers = nbl_get_local(&has_called) != NULL;
}

__attribute__((constructor)) static void watch_for_fork(void) { nbl_after_fork(forget_workers); }
