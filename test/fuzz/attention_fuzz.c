/* nbl_attention, with any shapes, types, strides and options. */
#include "fuzz.h"

#include <stdlib.h>

enum { AXES = 4 };

static bool is_small(size_t count) { return count <= 1024; }

static nbl_type choose_type(bool may_be_blocks)
{
    if (rarely())
        return (nbl_type)choose(20);
    return may_be_blocks && choose(1) ? NBL_Q8_0 + choose(1) : NBL_F16 + choose(2);
}

/* Where a count is wild, the call must be refused before anything is read. */
static char *some_tensor(nbl_type type, const size_t counts[AXES], nbl_strides *strides)
{
    const size_t block = type == NBL_Q8_0 ? 34 : type == NBL_Q4_0 ? 18 : 0;
    size_t bytes = block ? block : nbl_type_size(type), start = 0;
    ptrdiff_t steps[AXES] = {0};
    const size_t first = choose(2);
    for (size_t i = 0; i < AXES; i++) {
        const size_t axis = i ? (first + i) % 3 : 3;
        const size_t count = axis == 3 && block ? counts[axis] / 32 : counts[axis];
        if (count == 0 || !is_small(count))
            return NULL;
        const bool odd = (axis < 3 || !block) && choose(3) == 3, backwards = odd && choose(1);
        const size_t step = !odd ? bytes : axis < 3 && rarely() ? 0 : bytes + choose(3);
        steps[axis] = axis == 3 && !odd ? 0 : backwards ? -(ptrdiff_t)step : (ptrdiff_t)step;
        start += backwards ? (count - 1) * step : 0;
        bytes += (count - 1) * step;
    }
    *strides = (nbl_strides){steps[0], steps[1], steps[2], steps[3]};
    return (char *)finite_bytes(bytes) + start;
}

static nbl_tensor some_input(nbl_type type, size_t batches, size_t heads, size_t rows, size_t width)
{
    nbl_tensor x = {.type = type};
    x.data = some_tensor(type, (size_t[]){batches, heads, rows, width}, &x.strides);
    return x;
}

static size_t choose_width(void) { return choose(1) ? 32 * choose(3) : (size_t)choose_wildly(70); }

static const float *per_head(size_t heads)
{
    return is_small(heads) && choose(1) ? some_floats(heads) : NULL;
}

void fuzz_once(void)
{
    nbl_attention_call c = {.batches = choose_wildly(2)};
    c.kv_heads = choose_wildly(2);
    c.heads = rarely() ? choose(5) : c.kv_heads * (1 + choose(2));
    c.rows = choose_wildly(10);
    c.depth = choose_wildly(choose(7) == 7 ? 600 : 80);
    c.k_width = choose_width();
    c.v_width = choose_width();
    size_t height = c.depth;
    if (is_small(c.batches) && is_small(c.depth) && choose(3) == 3) {
        int32_t *const rows = some_bytes(c.batches * c.depth * sizeof *rows);
        c.cache_height = height = choose(40);
        const int32_t bound = (int32_t)height + 1, excess = rarely();
        for (size_t i = 0; i < c.batches * c.depth; i++)
            rows[i] = rows[i] % bound - 1 + excess;
        c.cache_rows = rows;
    }
    c.q = some_input(choose_type(false), c.batches, c.heads, c.rows, c.k_width);
    c.k = some_input(choose_type(true), c.batches, c.kv_heads, height, c.k_width);
    c.v = some_input(choose_type(true), c.batches, c.kv_heads, height, c.v_width);
    if (choose(1))
        c.mask = some_input(choose(1) ? NBL_U8 : choose_type(false), c.batches, c.heads, c.rows,
                            c.depth);
    c.out_type = choose_type(false);
    c.out =
        some_tensor(c.out_type, (size_t[]){c.batches, c.heads, c.rows, c.v_width}, &c.out_strides);
    c.scale = *(const float *)finite_bytes(sizeof c.scale);
    c.cap = choose(1) ? *(const float *)finite_bytes(sizeof c.cap) : 0;
    c.causal = choose(1);
    c.window = choose_wildly(200);
    c.round_q = choose(1);
    c.slopes = per_head(c.heads);
    c.mask_factors = per_head(c.heads);
    c.sinks = per_head(c.heads);
    if (nbl_attention(&c) == NBL_ERR_MEMORY)
        abort();
}
