#include "gemm/queue.h"

#include "gemm/scheduler.h"
#include "system/memory.h"

/* Threads wait for each other at the end of each list, which this many jobs make up for. */
enum { JOBS_PER_THREAD = 32 };

void nbl_queue_open(nbl_queue *queue, size_t size, size_t expected, size_t threads)
{
    const size_t slot_size = nbl_round_up(size, NBL_LINE), own = NBL_QUEUE_BYTES / slot_size;
    const size_t wanted = threads > 1 ? nbl_min(expected, JOBS_PER_THREAD * threads) : 0;
    char *const memory = wanted > own ? nbl_allocate(wanted * slot_size) : NULL;
    queue->slots = memory ? memory : queue->own_slots;
    queue->capacity = memory ? wanted : own;
    queue->slot_size = slot_size;
    queue->count = 0;
    queue->threads = threads;
}

void nbl_queue_run(nbl_queue *queue)
{
    if (queue->count)
        nbl_run_jobs(nbl_queued(queue, 0), queue->slot_size, queue->count, queue->threads);
    queue->count = 0;
}

void *nbl_queue_next(nbl_queue *queue)
{
    if (queue->count == queue->capacity)
        nbl_queue_run(queue);
    return nbl_queued(queue, queue->count);
}

void nbl_queue_close(nbl_queue *queue)
{
    nbl_queue_run(queue);
    if (queue->slots != queue->own_slots)
        nbl_free(queue->slots);
}
