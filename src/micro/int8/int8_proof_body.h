/* Prepares a tile of A for 16-bit runs, and proves that they are exact for any weights.
 *
 * The kernel multiplies a by b + 128, which is at most 255, and starts each half of a run at -128
 * times the sum of its a. The half then ends at the sum of a b. So there are two rules:
 *
 *   1. A pair has |a0 + a1| <= 128. Then its products cannot saturate: 255 * 128 < 32768.
 *   2. A half has a sum of |a| <= 255. Then it ends within 16 bits: 255 * 128 < 32768 again.
 *
 * While a run breaks a rule, its largest quad is moved to a list, which is multiplied in 32 bits.
 * Arm needs neither the 128 nor the first rule, but they do no harm there.
 *
 * A row whose values gather round some other point than 0 has that centre subtracted first. A
 * sample suggests the centre and the length of a run. It affects only the speed.
 */
#ifndef NBL_INT8_PROOF_BODY_H
#define NBL_INT8_PROOF_BODY_H

#include "micro/int8/int8_runs_tile.h"

enum { LARGEST_PAIR = 128, LARGEST_HALF = 255 };

/* Tuned on Zen 3 and Zen 5, with layers of SmolLM2, GPT-2 and MiniLM. */
enum {
    SHORTEST_RUN = 3,
    LONGEST_RUN = 32,
    SAMPLED_VECTORS = 4,
    /* The sum of |a| to aim for in a half. A longer run is widened less often but lists more quads,
     * and it takes many columns to repay the time spent on listing. */
    AIM = 150,
    AIM_FOR_FEW_COLUMNS = 125,
    FEW_COLUMNS = 128,
    LARGEST_MEAN = 44 /* of |a|, in any one row */
};
_Static_assert(LONGEST_RUN *(256 + LARGEST_HALF + 1) <= INT16_MAX, "a half's load fits 16 bits");

typedef struct tile_writer {
    tile_header *header;
    listed_quad *next, *end; /* the free part of the list */
    size_t row;
    bool full;
} tile_writer;

/* For each half of each lane. */
typedef struct measure {
    vs16 sum;  /* of a */
    vs16 load; /* the sum of |a|, pushed past LARGEST_HALF by any pair that breaks the first rule */
} measure;

NBL_INLINE vs16 is_unsafe(vs16 pair_sums) { return abs_s16(pair_sums) > LARGEST_PAIR; }

NBL_INLINE measure measure_quads(vu8 a)
{
    const vs16 sum = add_signed_bytes(a);
    return (measure){sum, add_unsigned_bytes(abs_s8(a)) + (is_unsafe(sum) & (LARGEST_HALF + 1))};
}

NBL_INLINE void list_quad(tile_writer *w, uint32_t values, size_t quad)
{
    if (w->next < w->end)
        *w->next++ = (listed_quad){values, (uint16_t)w->row, (uint16_t)quad};
    else
        w->full = true;
}

/* Of each pair that breaks the first rule, the smaller value. Either value alone keeps the rule. */
NBL_INLINE vu8 smaller_of_unsafe(vu8 a)
{
    const vs16 magnitudes = (vs16)abs_s8(a);
    const vs16 first_is_smaller = (magnitudes & 0xff) < (vs16)((vu16)magnitudes >> 8);
    return a & (vu8)((first_is_smaller ^ ~0xff) & is_unsafe(add_signed_bytes(a)));
}

/* Lists the largest quad of each run that breaks a rule, until none does. Returns the sums left. */
NBL_NOINLINE vs16 relieve_runs(tile_writer *w, char *values, size_t length, size_t first_quad,
                               vs16 sum, vs16 load)
{
    vu32 listed_sums = {0};
    for (vs16 broken; any_set((vu8)(broken = load > LARGEST_HALF));) {
        /* A broken half is -1, so the largest quad has the lowest key. */
        vs32 lowest = {0}, place = {0}, largest = {0};
        for (size_t v = 0; v < length; v++) {
            const vu8 a = load_u8(values + v * VALUES_BYTES);
            const vs32 key = (vs32)dot_halves(measure_quads(a).load, broken), lower = key < lowest;
            lowest = select_s32(lower, key, lowest);
            place = select_s32(lower, (vs32)splat_u32((uint32_t)v), place);
            largest = select_s32(lower, (vs32)a, largest);
        }
        const vu8 kept = smaller_of_unsafe((vu8)largest), listed = (vu8)largest ^ kept;
        const measure before = measure_quads((vu8)largest), after = measure_quads(kept);
        sum += after.sum - before.sum;
        load += after.load - before.load;
        listed_sums += add_halves(before.sum - after.sum);
        for (uint32_t lanes = sign_bits(lowest); lanes; lanes &= lanes - 1) {
            const size_t lane = (size_t)__builtin_ctz(lanes), v = (size_t)place[lane];
            memcpy(values + v * VALUES_BYTES + lane * QUAD, &(uint32_t){((vu32)kept)[lane]}, QUAD);
            list_quad(w, ((vu32)listed)[lane], first_quad + v * LANES + lane);
        }
    }
    w->header->row_starts[w->row] -= B_OFFSET * sum_lanes(listed_sums);
    return sum;
}

/* A quad that no longer fits signed bytes once it is centred is listed in several parts. */
NBL_NOINLINE void list_in_parts(tile_writer *w, vu8 a, uint32_t lanes, size_t first_quad)
{
    for (; lanes; lanes &= lanes - 1) {
        const size_t lane = (size_t)__builtin_ctz(lanes);
        int left[QUAD];
        for (size_t i = 0; i < QUAD; i++)
            left[i] = (int8_t)a[lane * QUAD + i] - w->header->centres[w->row];
        while (left[0] || left[1] || left[2] || left[3]) {
            uint32_t values = 0;
            for (size_t i = 0, room = 0; i < QUAD; i++) {
                room = i % 2 ? room : INT8_MAX; /* which the two values of a pair share */
                const size_t size = nbl_min((size_t)__builtin_abs(left[i]), room);
                const int part = left[i] < 0 ? -(int)size : (int)size;
                room -= size;
                left[i] -= part;
                values |= (uint32_t)(uint8_t)part << 8 * i;
                w->header->row_starts[w->row] -= (uint32_t)(B_OFFSET * part);
            }
            list_quad(w, values, first_quad + lane);
        }
    }
}

NBL_INLINE vu8 subtract_centre(tile_writer *w, vu8 a, uint8_t centre, size_t first_quad)
{
    const vu8 difference = a - centre;
    const vu32 overflows = (vu32)((a ^ centre) & (a ^ difference) & 0x80);
    if (!any_set((vu8)overflows))
        return difference;
    list_in_parts(w, a, sign_bits(overflows != 0), first_quad);
    return difference & (vu8)(overflows == 0);
}

/* Stored weights may hold anything in the rest of their last quad, so A must be 0 there. The
 * kernel makes whole quads of padding 0 itself, so those can be the centre, which costs least. */
NBL_NOINLINE vu8 load_last_vector(const char *a, size_t count, uint8_t flip, uint8_t centre)
{
    uint8_t padded[VECTOR_BYTES];
    memset(padded, centre ^ flip, sizeof padded);
    memset(padded + (count - 1) / QUAD * QUAD, flip, QUAD);
    return load_u8(memcpy(padded, a, count));
}

/* `centred` should be a constant. */
NBL_INLINE void prove_row(tile_writer *w, const char *a, size_t depth, uint8_t flip, bool centred)
{
    const size_t vectors = nbl_ceil_div(depth, VECTOR_BYTES), run_length = w->header->run_length;
    const uint8_t centre = (uint8_t)w->header->centres[w->row];
    const size_t whole = depth / VECTOR_BYTES;
    const vu8 last = whole < vectors ? load_last_vector(a + whole * VECTOR_BYTES,
                                                        depth % VECTOR_BYTES, flip, centre)
                                     : (vu8){0};
    char *to = (char *)(w->header + 1) + w->row * VECTOR_BYTES;
    for (size_t first = 0; first < vectors; first += run_length) {
        const size_t length = nbl_min(run_length, vectors - first);
        char *const starts = to;
        to += VALUES_BYTES;
        measure runs = {{0}, {0}};
        for (size_t v = first; v < first + length; v++, to += VALUES_BYTES) {
            vu8 x = (v < whole ? load_u8(a + v * VECTOR_BYTES) : last) ^ flip;
            if (centred)
                x = subtract_centre(w, x, centre, v * LANES);
            store_u8(to, x);
            const measure quads = measure_quads(x);
            runs.sum += quads.sum;
            runs.load += quads.load;
        }
        if (any_set((vu8)(runs.load > LARGEST_HALF)))
            runs.sum =
                relieve_runs(w, starts + VALUES_BYTES, length, first * LANES, runs.sum, runs.load);
        store_u8(starts, (vu8)(runs.sum * -B_OFFSET));
    }
}

enum { SAMPLED_BYTES = SAMPLED_VECTORS * VECTOR_BYTES };

/* The sum of |a - centre| over a sample. */
NBL_INLINE uint32_t distance_from(const vu8 *sample, int8_t centre)
{
    vs16 sums = {0};
    NBL_UNROLL
    for (size_t i = 0; i < SAMPLED_VECTORS; i++) {
        const vu8 below = (vu8)((vs8)sample[i] < centre);
        sums += add_unsigned_bytes(((sample[i] - (uint8_t)centre) ^ below) - below);
    }
    return sum_lanes(add_halves(sums));
}

/* Chooses a row's centre, and returns the sample's distance from it. Each row is sampled in other
 * places, since real activations have channels that are large in every row. */
NBL_INLINE uint32_t sample_row(const char *a, size_t depth, uint8_t flip, size_t row,
                               int32_t *centre)
{
    const size_t apart = (depth - VECTOR_BYTES) / SAMPLED_VECTORS;
    vu8 sample[SAMPLED_VECTORS];
    vs16 sums = {0};
    NBL_UNROLL
    for (size_t i = 0; i < SAMPLED_VECTORS; i++) {
        sample[i] = load_u8(a + i * apart + row * apart / TILE_ROWS) ^ flip;
        sums += add_signed_bytes(sample[i]);
    }
    const int32_t sum = (int32_t)sum_lanes(add_halves(sums));
    const uint32_t distance = distance_from(sample, 0);
    if (2 * (uint32_t)__builtin_abs(sum) <= distance)
        return distance;
    const int8_t mean =
        (int8_t)((sum + 128 * SAMPLED_BYTES + SAMPLED_BYTES / 2) / SAMPLED_BYTES - 128);
    const uint32_t closer = distance_from(sample, mean);
    if (4 * closer > 3 * distance) /* which would not repay the sums of B's columns */
        return distance;
    *centre = mean;
    return closer;
}

/* Fills in the centres and the length of a run. False if runs would not pay. */
NBL_INLINE bool plan_tile(const nbl_int8_rows *a, size_t columns, tile_header *header)
{
    *header = (tile_header){.centred = false};
    size_t distance = 0;
    for (size_t i = 0; i < a->rows; i++) {
        const size_t row =
            sample_row(a->data + i * a->stride, a->depth, a->flip, i, &header->centres[i]);
        if (row > LARGEST_MEAN * SAMPLED_BYTES)
            return false;
        distance += row;
        header->centred |= header->centres[i] != 0;
    }
    /* A half takes two values from each quad. */
    const size_t aim = columns > FEW_COLUMNS ? AIM : AIM_FOR_FEW_COLUMNS;
    const size_t wanted = (aim * a->rows * SAMPLED_BYTES + distance) / (2 * distance + 1);
    if (wanted < SHORTEST_RUN)
        return false;
    const size_t vectors = nbl_ceil_div(a->depth, VECTOR_BYTES);
    header->run_length =
        (uint32_t)nbl_ceil_div(vectors, nbl_ceil_div(vectors, nbl_min(wanted, LONGEST_RUN)));
    return true;
}

static bool prepare_runs(const nbl_int8_rows *a, size_t columns, char *tile, size_t size)
{
    tile_header *const header = (void *)tile;
    if (a->depth < SAMPLED_BYTES || !plan_tile(a, columns, header))
        return false;
    const size_t vectors = nbl_ceil_div(a->depth, VECTOR_BYTES);
    const size_t used =
        sizeof *header + (vectors + nbl_ceil_div(vectors, header->run_length)) * VALUES_BYTES;
    listed_quad *const list = (void *)(tile + used);
    tile_writer w = {.header = header, .next = list, .end = list + (size - used) / sizeof *list};
    for (; w.row < a->rows && !w.full; w.row++)
        if (header->centres[w.row])
            prove_row(&w, a->data + w.row * a->stride, a->depth, a->flip, true);
        else
            prove_row(&w, a->data + w.row * a->stride, a->depth, a->flip, false);
    header->list_offset = (uint32_t)used;
    header->list_count = (uint32_t)(w.next - list);
    return !w.full;
}

#endif
