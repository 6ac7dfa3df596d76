/* A queue collects planned problems and hands them to the scheduler a list at a time, so that a
 * batch of any length needs a bounded amount of memory. */
#ifndef NBL_QUEUE_H
#define NBL_QUEUE_H

#include "gemm/job.h"

enum { NBL_QUEUE_BYTES = 6 << 10 };

typedef struct nbl_queue {
    _Alignas(NBL_LINE) char own_slots[NBL_QUEUE_BYTES];
    char *slots;
    size_t slot_size, capacity, count, threads;
} nbl_queue;

/* For about `expected` problems, each of at most `size` bytes, itself at most NBL_QUEUE_BYTES. */
void nbl_queue_open(nbl_queue *queue, size_t size, size_t expected, size_t threads);

/* Room for the next problem. If the queue is full, what it holds is run first. */
void *nbl_queue_next(nbl_queue *queue);

/* Adds the problem that has been planned in that room. */
NBL_INLINE void nbl_queue_add(nbl_queue *queue) { queue->count++; }

/* Runs what the queue holds. */
void nbl_queue_run(nbl_queue *queue);

/* The same, and gives back its memory. */
void nbl_queue_close(nbl_queue *queue);

NBL_INLINE void *nbl_queued(const nbl_queue *queue, size_t index)
{
    return queue->slots + index * queue->slot_size;
}

#endif
