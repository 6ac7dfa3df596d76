/* The native batch: every product is checked, and then all are planned into one queue. */
#include "gemm/blocks/blocks_gemm.h"
#include "gemm/codebook/codebook_gemm.h"
#include "gemm/gather.h"
#include "gemm/int8/int8_gemm.h"
#include "gemm/lut/lut_gemm.h"
#include "gemm/queue.h"
#include "gemm/region.h"
#include "gemm/sparse/sparse_gemm.h"
#include "gemm/xnor/xnor_gemm.h"

#include <stdlib.h>

typedef union any_problem {
    nbl_job job;
    nbl_int8_problem int8;
    nbl_xnor_problem xnor;
    nbl_lut_problem lut;
    nbl_codebook_problem codebook;
    nbl_sparse_job sparse;
    nbl_blocks_problem blocks;
} any_problem;

typedef struct entry {
    any_problem problem;
    nbl_region c;
} entry;

_Static_assert(sizeof(entry) <= NBL_QUEUE_BYTES, "a queue holds at least one entry");

static nbl_status plan(const nbl_call *call, any_problem *problem)
{
    switch (call->b->family) {
    case NBL_FAMILY_INT8:
        return nbl_int8_plan(call, &problem->int8);
    case NBL_FAMILY_XNOR:
        return nbl_xnor_plan(call, &problem->xnor);
    case NBL_FAMILY_LUT:
        return nbl_lut_plan(call, &problem->lut);
    case NBL_FAMILY_CODEBOOK:
        return call->q8 ? nbl_blocks_plan(call, &problem->blocks)
                        : nbl_codebook_plan(call, &problem->codebook);
    case NBL_FAMILY_BLOCKS:
        return nbl_blocks_plan(call, &problem->blocks);
    case NBL_FAMILY_SPARSE:
        return nbl_sparse_plan(call, &problem->sparse);
    }
    return NBL_ERR_FAMILY;
}

static nbl_call call_of(const nbl_product *p)
{
    return (nbl_call){.order = NBL_ROW_MAJOR,
                      .transa = NBL_NO_TRANS,
                      .m = p->m,
                      .n = p->b->n,
                      .k = p->b->k,
                      .alpha = 1,
                      .a = p->a,
                      .a_type = p->a_type,
                      .lda = p->lda,
                      .b = p->b,
                      .c = p->c,
                      .ldc = p->ldc,
                      .c_rows = p->c_rows,
                      .epilogue = p->epilogue,
                      .quantisation = p->quantisation,
                      .fixed = p->fixed,
                      .mode = p->mode,
                      .bits = p->bits,
                      .plane_stride = p->plane_stride,
                      .q8 = p->q8};
}

/* A field that the family would ignore is surely a mistake. */
static bool has_foreign_fields(const nbl_product *p)
{
    static const uint64_t zeros[NBL_COUNT(p->reserved)];
    const nbl_family family = p->b->family;
    return (p->quantisation && family != NBL_FAMILY_INT8) ||
           (p->fixed && (family != NBL_FAMILY_SPARSE || p->b->type == NBL_F32)) ||
           ((p->mode || p->bits || p->plane_stride) && family != NBL_FAMILY_LUT) ||
           (p->q8 && family != NBL_FAMILY_CODEBOOK && family != NBL_FAMILY_BLOCKS) ||
           memcmp(p->reserved, zeros, sizeof zeros) != 0;
}

/* Also gives the bytes that gathering its rows takes. */
NBL_NOINLINE nbl_status check(const nbl_product *p, size_t *gathered)
{
    any_problem problem;
    if (!p->b)
        return NBL_ERR_NULL;
    const nbl_call call = call_of(p);
    NBL_TRY(plan(&call, &problem));
    if (has_foreign_fields(p))
        return NBL_ERR_FIELD;
    *gathered = 0;
    if (p->a_rows.indices && p->m) {
        NBL_TRY(nbl_check_gather(&call, p->a_rows));
        *gathered = nbl_gather_size(&call, p->a_rows.indices);
    }
    return NBL_OK;
}

/* Gathered rows are multiplied once there are this many bytes of them, while they are in cache. */
enum { GATHERED_BYTES = 4 << 20, ROW_MARKS = 1 << 15 };

typedef struct batch {
    nbl_queue queue;
    char *gathered;
    size_t gathered_size, gathered_used;
    /* A bit for each row of C that the queue will write. Rows that share a bit only cost time. */
    uint64_t marks[ROW_MARKS / 64];
} batch;

static void start_list(batch *b)
{
    nbl_queue_run(&b->queue);
    b->gathered_used = 0;
    memset(b->marks, 0, sizeof b->marks);
}

/* Marks the rows that a product writes, and returns whether any was marked before. Rows of one C
 * take neighbouring bits, from a place that is a hash of its address. */
static bool mark_rows(batch *b, const nbl_product *p)
{
    const size_t origin = (uintptr_t)p->c * UINT64_C(0x9e3779b97f4a7c15) >> 40;
    bool marked = false;
    for (size_t i = 0; i < p->m; i++) {
        const size_t row = p->c_rows.indices ? (size_t)p->c_rows.indices[i] : i;
        const size_t bit = (origin + row) % ROW_MARKS;
        marked |= b->marks[bit / 64] >> bit % 64 & 1;
        b->marks[bit / 64] |= (uint64_t)1 << bit % 64;
    }
    return marked;
}

static nbl_region region_of_c(const nbl_product *p)
{
    const nbl_type type = p->epilogue ? p->epilogue->type : NBL_S32;
    const size_t height = p->c_rows.indices ? p->c_rows.height : p->m;
    const size_t planes = nbl_count_planes(type);
    if (!planes)
        return nbl_region_of(p->c, nbl_type_size(type), height, p->b->n, p->ldc);
    const size_t last_plane = (planes - 1) * (p->ldc / planes);
    return nbl_region_of(p->c, 1, height, last_plane + nbl_ceil_div(p->b->n, 8), p->ldc);
}

/* The marks know a C by its address, so they miss a product that starts further into it. */
static bool overlaps_another_c(const batch *b, const nbl_region *c)
{
    for (size_t i = 0; i < b->queue.count; i++) {
        const nbl_region *const other = &((const entry *)nbl_queued(&b->queue, i))->c;
        if ((other->start != c->start || other->stride != c->stride) && nbl_overlap(other, c))
            return true;
    }
    return false;
}

static void add(batch *b, const nbl_product *p)
{
    nbl_call call = call_of(p);
    nbl_quantisation quantisation;
    const size_t bytes = p->a_rows.indices ? nbl_gather_size(&call, p->a_rows.indices) : 0;
    const nbl_region c = region_of_c(p);
    bool repeats_rows = false;
    if (b->queue.count == b->queue.capacity || b->gathered_used + bytes > b->gathered_size ||
        overlaps_another_c(b, &c) || mark_rows(b, p)) {
        start_list(b);
        repeats_rows = mark_rows(b, p) && p->c_rows.indices;
    }
    if (p->a_rows.indices)
        nbl_gather(&call, p->a_rows.indices, &quantisation,
                   bytes ? b->gathered + b->gathered_used : NULL, b->queue.threads);
    b->gathered_used += bytes;
    entry *const e = nbl_queue_next(&b->queue);
    (void)plan(&call, &e->problem);
    e->problem.job.rows_in_order = repeats_rows;
    e->c = c;
    nbl_queue_add(&b->queue);
}

/* Without memory to gather into. A single row needs none. */
static void add_row_by_row(batch *b, const nbl_product *p)
{
    for (size_t i = 0; i < p->m; i++) {
        const int32_t own_row = (int32_t)i;
        nbl_product row = *p;
        row.m = 1;
        row.a_rows.indices += i;
        row.c_rows = p->c_rows.indices ? (nbl_rows){p->c_rows.indices + i, p->c_rows.height}
                                       : (nbl_rows){&own_row, p->m};
        add(b, &row);
        start_list(b);
    }
}

nbl_status nbl_gemm_batch(const nbl_product *products, size_t count, size_t *refused)
{
    NBL_TRY(nbl_check_settings());
    if (count && !products)
        return NBL_ERR_NULL;
    size_t largest = 0, total = 0;
    for (size_t i = 0, bytes = 0; i < count; i++) {
        const nbl_status status = check(&products[i], &bytes);
        if (status != NBL_OK && refused)
            *refused = i;
        NBL_TRY(status);
        largest = nbl_max(largest, bytes);
        total = nbl_min(total + bytes, GATHERED_BYTES);
    }

    batch b;
    b.gathered_size = nbl_max(largest, total);
    b.gathered = largest ? aligned_alloc(NBL_LINE, b.gathered_size) : NULL;
    nbl_queue_open(&b.queue, sizeof(entry), count, nbl_get_num_threads());
    start_list(&b);
    for (size_t i = 0; i < count; i++)
        if (largest && !b.gathered && products[i].a_rows.indices)
            add_row_by_row(&b, &products[i]);
        else if (products[i].m)
            add(&b, &products[i]);
    nbl_queue_close(&b.queue);
    free(b.gathered);
    return NBL_OK;
}
