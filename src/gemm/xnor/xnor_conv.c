/* Binary convolution: a product whose rows are built as the driver asks for them. */
#include "base/shuffle.h"
#include "gemm/check.h"
#include "gemm/threads.h"
#include "gemm/xnor/xnor_image.h"

enum { MASKS = 12 }; /* rows multiplied at once for a border of zero; the frugal plan has room */

/* The scratch holds the kernel's share, then the cache of input, then the products of masks. */
typedef struct budget {
    nbl_xnor_plan plan;
    size_t slots;
    nbl_blocking blocking;
} budget;

typedef struct convolution {
    nbl_patches patches;
    const nbl_weights *b;
    bool zero_border;
    budget best, frugal;
    nbl_output output; /* for the first image */
    size_t output_step;
    size_t together; /* images in one product */
    size_t shares;   /* of the batch, each for one thread */
} convolution;

/* One product, of the images from `first_row` of A on. */
typedef struct problem {
    const convolution *conv;
    size_t first_row;
} problem;

static budget make_budget(const convolution *conv, nbl_xnor_plan plan, size_t nc, size_t cache)
{
    const nbl_geometry *const g = &conv->patches.geometry;
    const size_t slots = nbl_patch_slots(g, cache), mc = nbl_round_up(plan.rows, 8);
    const size_t masks = conv->zero_border ? MASKS : 0;
    plan.rows = nbl_max(plan.rows, masks);
    return (budget){
        plan,
        slots,
        {mc, nc,
         nbl_xnor_scratch(plan) + nbl_patch_cache_size(g, slots) + masks * nc * sizeof(int32_t)}};
}

/* sums += (masked - clear) / 2. The two have the same parity, and halving each cannot overflow. */
static void correct_row(char *sums, const char *masked, const char *clear, size_t columns)
{
    size_t at = 0;
    for (; at + 16 <= 4 * columns; at += 16)
        store_16(sums + at,
                 (u8x16)((u32x4)load_16(sums + at) + (u32x4)(((s32x4)load_16(masked + at) >> 1) -
                                                             ((s32x4)load_16(clear + at) >> 1))));
    for (; at < 4 * columns; at += 4) {
        const uint32_t sum =
            (uint32_t)nbl_load_s32(sums + at) +
            (uint32_t)((nbl_load_s32(masked + at) >> 1) - (nbl_load_s32(clear + at) >> 1));
        memcpy(sums + at, &sum, sizeof sum);
    }
}

/* Gives the rows from `first` on the index of their window, adding new ones while there is room.
 * Returns how many rows it did. */
static size_t sort_windows(const nbl_patches *p, size_t first, size_t rows, nbl_window *windows,
                           size_t *count, uint8_t *indices)
{
    size_t y = first / p->width % p->height, x = first % p->width;
    for (size_t i = 0; i < rows; i++) {
        const nbl_window window = {nbl_taps_inside(&p->geometry.y, y),
                                   nbl_taps_inside(&p->geometry.x, x)};
        size_t index = 0;
        while (index < *count && memcmp(&windows[index], &window, sizeof window) != 0)
            index++;
        if (index == MASKS)
            return i;
        if (index == *count)
            windows[(*count)++] = window;
        indices[i] = (uint8_t)index;
        if (++x == p->width) {
            x = 0;
            y = y + 1 < p->height ? y + 1 : 0;
        }
    }
    return rows;
}

/* The block was summed with clear bits for the border. Setting those bits alone, in a row of clear
 * ones, changes its product by minus twice what they added. Pixels that overhang the image in the
 * same way share that row, so a 3 x 3 filter needs nine at most. */
static void take_out_border(const convolution *conv, nbl_xnor_plan plan, const nbl_block *block,
                            char *products)
{
    const nbl_geometry *const g = &conv->patches.geometry;
    nbl_window windows[MASKS] = {{{0, g->y.filter}, {0, g->x.filter}}};
    uint8_t indices[256];
    nbl_block masked = *block;
    masked.at.row = 0;
    masked.sums = products;
    masked.stride = block->at.columns * sizeof(int32_t);
    for (size_t top = 0, rows; top < block->at.rows; top += rows) {
        masked.at.rows = 1;
        rows = sort_windows(&conv->patches, block->at.row + top,
                            nbl_min(sizeof indices, block->at.rows - top), windows, &masked.at.rows,
                            indices);
        if (masked.at.rows > 1)
            nbl_xnor_sum(plan, nbl_fetch_masks, &(nbl_masks){g, windows}, conv->b, &masked);
        for (size_t i = 0; i < rows; i++)
            if (indices[i])
                correct_row(block->sums + (top + i) * block->stride,
                            products + indices[i] * masked.stride, products, block->at.columns);
    }
}

static void sum_block(const void *argument, const nbl_block *given)
{
    const problem *const p = argument;
    const convolution *const conv = p->conv;
    const budget *const room =
        given->scratch_size == conv->frugal.blocking.scratch ? &conv->frugal : &conv->best;
    nbl_block block = *given;
    block.at.row += p->first_row;
    nbl_patches patches = conv->patches;
    patches.slots = room->slots;
    patches.cache = block.scratch + nbl_xnor_scratch(room->plan);
    if (block.first)
        nbl_clear_patch_cache(&patches);
    nbl_xnor_sum(room->plan, nbl_fetch_patches, &patches, conv->b, &block);
    if (conv->zero_border)
        take_out_border(conv, room->plan, &block,
                        patches.cache + nbl_patch_cache_size(&patches.geometry, room->slots));
}

/* Elements from one image of an operand to the next. */
static size_t operand_step(const nbl_operand *x, size_t pixels, size_t n)
{
    return x->data && x->row_stride ? nbl_max(pixels * x->row_stride, n * x->column_stride) : 0;
}

/* An epilogue that can be changed, and the operands that it reads. */
typedef struct epilogue_copy {
    nbl_op ops[NBL_MAX_OPS];
    nbl_operand *operands[2 * NBL_MAX_OPS + 1];
    size_t count;
} epilogue_copy;

static void copy_epilogue(nbl_epilogue *epilogue, epilogue_copy *copy)
{
    copy->count = 0;
    for (size_t i = 0; i < epilogue->count; i++) {
        nbl_op *const op = &copy->ops[i];
        *op = epilogue->ops[i];
        if (op->kind != NBL_OP_ADD && op->kind != NBL_OP_MUL)
            continue;
        copy->operands[copy->count++] = &op->x;
        if (op->scale.data)
            copy->operands[copy->count++] = &op->scale;
    }
    if (epilogue->type == NBL_BITS && epilogue->threshold.data)
        copy->operands[copy->count++] = &epilogue->threshold;
    epilogue->ops = copy->ops;
}

/* The batch is one product if C and every operand run on from one image's rows to the next's. */
static nbl_status check_batch(convolution *conv)
{
    const size_t batch = conv->patches.geometry.batch;
    const size_t pixels = conv->patches.height * conv->patches.width;
    nbl_epilogue epilogue = conv->output.epilogue;
    epilogue_copy copy;
    copy_epilogue(&epilogue, &copy);
    bool joined = conv->output_step == pixels * conv->output.stride && !conv->output.transposed &&
                  batch * pixels <= NBL_MAX_DIMENSION;
    for (size_t i = 0; i < copy.count; i++) {
        const nbl_operand *const x = copy.operands[i];
        const size_t step = operand_step(x, pixels, conv->b->n);
        if (step * nbl_type_size(x->type) > NBL_MAX_BYTES / batch)
            return NBL_ERR_TOO_LARGE;
        joined &= step == pixels * x->row_stride;
    }
    conv->together = joined ? batch : 1;
    return NBL_OK;
}

static void convolve_share(void *argument, size_t first, size_t last)
{
    const convolution *const conv = argument;
    const size_t n = conv->b->n;
    const size_t pixels = conv->patches.height * conv->patches.width, m = conv->together * pixels;
    for (size_t image = first; image < last; image += conv->together) {
        nbl_output output = conv->output;
        epilogue_copy copy;
        copy_epilogue(&output.epilogue, &copy);
        output.c += image * conv->output_step;
        for (size_t i = 0; i < copy.count; i++) {
            nbl_operand *const x = copy.operands[i];
            x->data =
                (const char *)x->data + image * operand_step(x, pixels, n) * nbl_type_size(x->type);
        }
        const nbl_product product = {.m = m,
                                     .n = n,
                                     .mr = conv->best.plan.kernel->mr,
                                     .nr = nbl_xnor_column_step(n),
                                     .nanoseconds =
                                         nbl_xnor_nanoseconds(conv->best.plan, m, n, conv->b->k),
                                     .best = conv->best.blocking,
                                     .frugal = conv->frugal.blocking,
                                     .clips = true,
                                     .sum_block = sum_block,
                                     .problem = &(problem){conv, image * pixels}};
        nbl_drive(&product, &output, conv->shares > 1 ? 1 : nbl_get_num_threads());
    }
}

static void convolve(convolution *conv)
{
    enum { STACK_CACHE = 17 << 10, IMAGES_PER_THREAD = 4 };
    const size_t batch = conv->patches.geometry.batch, n = conv->b->n, k = conv->b->k;
    const size_t pixels = conv->patches.height * conv->patches.width;
    const nbl_xnor_plan plan = nbl_xnor_best_plan(conv->together * pixels, k);
    conv->patches.kernel = plan.kernel;
    conv->best = make_budget(conv, plan, 2 * NBL_XNOR_PANEL, nbl_cache_size(2) / 3);
    conv->frugal = make_budget(conv, nbl_xnor_frugal_plan(plan), NBL_XNOR_PANEL, STACK_CACHE);
    if (conv->best.blocking.scratch == conv->frugal.blocking.scratch)
        conv->best.blocking.scratch += NBL_LINE; /* a block knows its budget by the size */

    /* Separate images go to separate threads, if there are enough to go round evenly. */
    const size_t threads = nbl_threads_for((double)batch * nbl_xnor_nanoseconds(plan, pixels, n, k),
                                           nbl_get_num_threads());
    const bool even = batch % threads == 0 || batch >= IMAGES_PER_THREAD * threads;
    conv->shares = conv->together == 1 && even ? threads : 1;
    nbl_parallel_ranges(convolve_share, conv, batch, 1, conv->shares);
}

nbl_status nbl_conv_xnor(const nbl_geometry *geometry, nbl_bit_rule rule, int border, size_t n,
                         nbl_layout a_layout, const void *a, nbl_type a_type, size_t lda,
                         const nbl_weights *b, nbl_layout c_layout, void *c, size_t ldc,
                         const nbl_epilogue *epilogue)
{
    const nbl_geometry *const g = geometry;
    const bool negative = rule == NBL_SET_IF_NEGATIVE;
    convolution conv = {
        .patches = {.negative = negative, .set_border = border == (negative ? -1 : 1)}, .b = b};
    nbl_images out;
    NBL_TRY(nbl_check_settings());
    NBL_TRY(nbl_check_rule(rule));
    if (border < -1 || border > 1)
        return NBL_ERR_FLAG;
    if (a_type != NBL_F32 && a_type != NBL_S8 && a_type != NBL_BITS)
        return NBL_ERR_TYPE;
    NBL_TRY(nbl_output_size(g, &conv.patches.height, &conv.patches.width));
    const size_t k = g->y.filter * g->x.filter * g->channels;
    const size_t pixels = g->batch ? conv.patches.height * conv.patches.width : 0;
    if (k > NBL_MAX_DIMENSION)
        return NBL_ERR_TOO_LARGE;
    NBL_TRY(nbl_check_images(a_layout, g->batch, g->y.size * g->x.size, g->channels, a, a_type, lda,
                             &conv.patches.images));
    NBL_TRY(nbl_check_weights(b, NBL_FAMILY_XNOR, k, n));
    NBL_TRY(nbl_check_images(c_layout, g->batch, pixels, n, c, epilogue ? epilogue->type : NBL_S32,
                             ldc, &out));
    NBL_TRY(nbl_check_output(c_layout == NBL_NHWC ? NBL_ROW_MAJOR : NBL_COL_MAJOR, pixels, n,
                             NBL_S32, 1, 0, c, ldc, epilogue, &conv.output));
    if (pixels == 0 || n == 0)
        return NBL_OK;

    conv.patches.geometry = *g;
    conv.zero_border = border == 0 && (g->y.before | g->y.after | g->x.before | g->x.after);
    conv.output_step = out.step;
    NBL_TRY(check_batch(&conv));
    convolve(&conv);
    return NBL_OK;
}
