/* The native batch. Planning a product checks it, so all are planned before any runs. */
#include "gemm/families.h"
#include "gemm/gather.h"
#include "gemm/scheduler.h"
#include "gemm/turns.h"
#include "system/memory.h"

typedef struct entry {
    nbl_any_problem problem;
    nbl_gathering gathering;
    nbl_target target;
    bool reuses_copies; /* its rows go where those of an earlier product did */
} entry;

/* A longer batch runs in parts, and so must plan its later products a second time. Copied rows are
 * multiplied once there are so many bytes of them for each thread, while they are in cache. */
enum { MOST_ENTRIES = 4096, ENTRIES_ON_STACK = 8, COPIED_BYTES = 2 << 20 };

typedef struct batch {
    entry *entries;
    size_t capacity, threads;
    char *copies; /* of scattered rows of A */
    size_t copies_size, copies_used;
} batch;

/* The bytes that copying its rows takes. A product that will be refused takes none. */
static size_t bytes_to_copy(const nbl_product *p)
{
    const nbl_method *const method = p->b ? nbl_method_of(p->b->family, p->q8) : NULL;
    return p->a_rows.indices && method && !method->picks_rows && nbl_check_gather(p) == NBL_OK &&
                   nbl_rows_are_scattered(p)
               ? nbl_gather_size(p)
               : 0;
}

static void plan_copy(batch *b, const nbl_product *p, entry *e, nbl_call *call,
                      nbl_quantisation *quantisation)
{
    const size_t bytes = nbl_gather_size(p);
    e->reuses_copies = b->copies_used + bytes > b->copies_size;
    if (e->reuses_copies)
        b->copies_used = 0;
    e->gathering.product = p;
    e->gathering.memory = b->copies + b->copies_used;
    b->copies_used += bytes;
    nbl_point_at_copy(&e->gathering, call, quantisation);
}

static nbl_status plan(batch *b, const nbl_product *p, entry *e)
{
    nbl_call call;
    const nbl_method *method;
    nbl_quantisation quantisation;
    bool copied = false;
    NBL_TRY(nbl_call_of(p, &call, &method));
    e->reuses_copies = false;
    if (p->a_rows.indices && p->m) {
        NBL_TRY(nbl_check_gather(p));
        quantisation = p->quantisation ? *p->quantisation : (nbl_quantisation){0};
        call.quantisation = p->quantisation ? &quantisation : NULL;
        if (!nbl_rows_are_scattered(p))
            nbl_point_at_range(p, &call, &quantisation);
        else if (method->picks_rows)
            call.a_rows = p->a_rows.indices;
        else if ((copied = b->copies != NULL))
            plan_copy(b, p, e, &call, &quantisation);
    }
    NBL_TRY(method->plan(&call, &e->problem));
    e->problem.job.gathering = copied ? &e->gathering.chore : NULL;
    return NBL_OK;
}

/* The end of the turn that starts with entry `first`. */
NBL_NOINLINE size_t end_of_turn(const batch *b, const nbl_product *products, size_t first,
                                size_t count)
{
    nbl_turn turn;
    nbl_begin_turn(&turn);
    for (size_t i = first; i < count; i++) {
        entry *const e = &b->entries[i];
        if (i > first && e->reuses_copies)
            return i;
        if (!products[i].m || !products[i].b->n || nbl_join_turn(&turn, &products[i], &e->target))
            continue;
        if (i > first)
            return i;
        e->problem.job.rows_in_order = products[i].c_rows.indices != NULL;
    }
    return count;
}

static void run_planned(const batch *b, const nbl_product *products, size_t count)
{
    for (size_t first = 0, end; first < count; first = end) {
        end = end_of_turn(b, products, first, count);
        nbl_run_jobs(&b->entries[first].problem.job, sizeof(entry), end - first, b->threads);
    }
}

static void run_part(batch *b, const nbl_product *products, size_t count)
{
    b->copies_used = 0;
    for (size_t i = 0; i < count; i++)
        (void)plan(b, &products[i], &b->entries[i]);
    run_planned(b, products, count);
}

/* Without memory to copy rows into. A single row needs none. */
static void run_without_copies(batch *b, const nbl_product *p)
{
    if (!bytes_to_copy(p)) {
        run_part(b, p, 1);
        return;
    }
    for (size_t i = 0; i < p->m; i++) {
        const int32_t own_row = (int32_t)i;
        nbl_product row = *p;
        row.m = 1;
        row.a_rows.indices += i;
        row.c_rows = p->c_rows.indices ? (nbl_rows){p->c_rows.indices + i, p->c_rows.height}
                                       : (nbl_rows){&own_row, p->m};
        run_part(b, &row, 1);
    }
}

static nbl_status run_batch(batch *b, const nbl_product *products, size_t count, size_t *refused)
{
    /* Products that there is no room to keep are only checked for now, in the last entry. */
    size_t kept = count <= b->capacity ? count : b->capacity - 1;
    for (size_t i = 0; i < count; i++) {
        const nbl_status status = plan(b, &products[i], &b->entries[nbl_min(i, kept)]);
        if (status != NBL_OK && refused)
            *refused = i;
        NBL_TRY(status);
    }
    if (b->copies_size && !b->copies) {
        for (size_t i = 0; i < count; i++)
            run_without_copies(b, &products[i]);
        return NBL_OK;
    }
    run_planned(b, products, kept);
    for (; kept < count; kept += b->capacity)
        run_part(b, products + kept, nbl_min(b->capacity, count - kept));
    return NBL_OK;
}

nbl_status nbl_gemm_batch(const nbl_product *products, size_t count, size_t *refused)
{
    NBL_TRY(nbl_check_settings());
    if (count && !products)
        return NBL_ERR_NULL;
    batch b = {.threads = nbl_get_num_threads()};
    for (size_t i = 0, total = 0; i < count; i++) {
        const size_t bytes = bytes_to_copy(&products[i]);
        total = nbl_min(total + bytes, COPIED_BYTES * b.threads);
        b.copies_size = nbl_max(b.copies_size, nbl_max(bytes, total));
    }
    b.copies = b.copies_size ? nbl_allocate(b.copies_size) : NULL;

    entry on_stack[ENTRIES_ON_STACK];
    const size_t wanted = nbl_min(count, MOST_ENTRIES);
    entry *const allocated =
        wanted > ENTRIES_ON_STACK ? nbl_allocate(wanted * sizeof(entry)) : NULL;
    b.entries = allocated ? allocated : on_stack;
    b.capacity = allocated ? wanted : ENTRIES_ON_STACK;
    const nbl_status status = run_batch(&b, products, count, refused);
    nbl_free(allocated);
    nbl_free(b.copies);
    return status;
}
