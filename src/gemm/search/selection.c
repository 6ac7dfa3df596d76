#include "gemm/search/selection.h"

#include "system/memory.h"

#include <math.h>

/* One query in one lane. A bar is a merit that a code must exceed. */
typedef struct query_state {
    int64_t count; /* of codes within the radius; negative until the lane first meets the query */
    int32_t radius_bar;
    int32_t norm; /* of the query, for NBL_EUCLIDEAN */
} query_state;

/* A merit and a column in one number, which is larger for the better result. A heap has its worst
 * entry at the root, and is always full: it starts with a vacant entry in every place, which holds
 * the first bar and a column that wins every tie. */
typedef int64_t entry;
enum { VACANT = -1 };

static entry make_entry(int32_t merit, int64_t column)
{
    return merit * ((int64_t)1 << 32) + (INT32_MAX - column);
}

static int32_t merit_of(entry e) { return (int32_t)(e >> 32); }
static int64_t column_of(entry e) { return INT32_MAX - (e & UINT32_MAX); }

/* Puts e at `place`, or as far below it as it belongs. */
static void sift_down(entry *heap, size_t size, size_t place, entry e)
{
    for (size_t child = 2 * place + 1; child < size; child = 2 * place + 1) {
        child += heap[nbl_min(child + 1, size - 1)] < heap[child];
        if (e <= heap[child])
            break;
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = e;
}

typedef struct heap {
    entry *entries;
    size_t size;
} heap;

/* A short heap is kept sorted, by a pass that has no branch to mispredict. Set on Zen 5. */
enum { LONGEST_SORTED = 32 };

static void insert_in_order(heap h, entry e)
{
    entry here = h.entries[0];
    for (size_t place = 0; place + 1 < h.size; place++) {
        const entry next = h.entries[place + 1], lesser = e < next ? e : next;
        h.entries[place] = lesser > here ? lesser : here;
        here = next;
    }
    h.entries[h.size - 1] = e > here ? e : here;
}

NBL_INLINE void offer(heap h, entry e)
{
    if (h.size == 0 || e <= h.entries[0])
        return;
    if (h.size <= LONGEST_SORTED)
        insert_in_order(h, e);
    else
        sift_down(h.entries, h.size, 0, e);
}

/* The bar for columns from `column` on. One to the left of the worst entry need only equal it. */
static int32_t heap_bar(heap h, size_t column)
{
    return merit_of(h.entries[0]) - (column_of(h.entries[0]) > (int64_t)column);
}

/* Drops the vacant entries, and sorts the others best first. Returns how many there are. */
static size_t sort_heap(heap h)
{
    size_t size = 0;
    for (size_t place = 0; place < h.size; place++)
        if (column_of(h.entries[place]) != VACANT)
            h.entries[size++] = h.entries[place];
    if (h.size <= LONGEST_SORTED) {
        for (size_t place = 0; place < size / 2; place++) {
            const entry e = h.entries[place];
            h.entries[place] = h.entries[size - 1 - place];
            h.entries[size - 1 - place] = e;
        }
        return size;
    }
    for (size_t place = size / 2; size < h.size && place-- > 0;)
        sift_down(h.entries, size, place, h.entries[place]);
    for (size_t last = size; last-- > 1;) {
        const entry e = h.entries[last];
        h.entries[last] = h.entries[0];
        sift_down(h.entries, last, 0, e);
    }
    return size;
}

static query_state *state_of(const nbl_selection *s, size_t lane, size_t query)
{
    return (query_state *)(s->memory + lane * s->lane_size) + query;
}

NBL_INLINE heap heap_of(const nbl_selection *s, size_t lane, size_t query)
{
    const size_t start = nbl_list_start(s->search, query);
    return (heap){(entry *)state_of(s, lane, s->m) + start,
                  nbl_list_start(s->search, query + 1) - start};
}

static int32_t score_bits_of(const nbl_selection *s, int32_t norm, int32_t merit)
{
    switch (s->metric) {
    case NBL_HAMMING:
        return (int32_t)(((int64_t)s->k - merit) / 2);
    case NBL_EUCLIDEAN:
        return (int32_t)((uint32_t)norm - (uint32_t)merit);
    case NBL_SCALED:
        return nbl_float_of_merit(merit);
    default:
        return merit;
    }
}

/* The bar that a score passes if it is `limit` or better. */
static int32_t bar_for(const nbl_selection *s, int32_t norm, double limit)
{
    if (s->metric == NBL_SCALED) {
        float below = (float)limit + 0.0F;
        if ((double)below > limit)
            below = nextafterf(below, -INFINITY);
        return nbl_merit_of_float(nbl_load_s32(&below)) - 1;
    }
    const double least = s->metric == NBL_HAMMING     ? (double)s->k - 2 * floor(limit)
                         : s->metric == NBL_EUCLIDEAN ? norm - floor(limit)
                                                      : ceil(limit);
    return (int32_t)fmax(INT32_MIN, fmin(INT32_MAX, least - 1));
}

/* A new code must be within the radius, and as good as the last of a list that is already full. */
static int32_t first_bar(const nbl_selection *s, size_t query, const query_state *state)
{
    const nbl_list list = nbl_list_of(s->search, query);
    const int32_t radius_bar = state->radius_bar;
    if (!(s->search->flags & NBL_SEARCH_MERGE) || !nbl_is_filled(list, list.places - 1))
        return radius_bar;
    const int32_t bits = nbl_score_bits(list, list.places - 1);
    const int64_t bar = s->metric == NBL_SCALED ? (int64_t)nbl_merit_of_float(bits) - 1
                                                : bar_for(s, state->norm, bits);
    return bar > radius_bar ? (int32_t)bar : radius_bar;
}

NBL_NOINLINE void begin_query(const nbl_selection *s, size_t lane, size_t query)
{
    query_state *const state = state_of(s, lane, query);
    *state = (query_state){.radius_bar = INT32_MIN};
    if (s->metric == NBL_EUCLIDEAN) {
        const int8_t *const row = s->k ? (const int8_t *)nbl_element(s->a, query, 0, 1) : NULL;
        state->norm = s->kernel->dot(row, row, s->k);
    }
    if (s->search->flags & NBL_SEARCH_WITHIN)
        state->radius_bar = bar_for(s, state->norm, s->search->radius);
    const entry vacant = make_entry(first_bar(s, query, state), VACANT);
    const heap h = heap_of(s, lane, query);
    for (size_t place = 0; place < h.size; place++)
        h.entries[place] = vacant;
}

/* A heap is filled by the thread that first uses it. */
NBL_INLINE query_state *meet(const nbl_selection *s, size_t lane, size_t query)
{
    query_state *const state = state_of(s, lane, query);
    if (state->count < 0)
        begin_query(s, lane, query);
    return state;
}

nbl_status nbl_begin_selection(nbl_selection *s, size_t lanes)
{
    const size_t places = nbl_list_start(s->search, s->m), states = s->m * sizeof(query_state);
    const size_t scores = s->search->flags & NBL_SEARCH_MERGE ? places * sizeof(int32_t) : 0;
    s->kernel = nbl_pick_search();
    s->lanes = lanes;
    s->lane_size = nbl_round_up(states + places * sizeof(entry), NBL_LINE);
    s->memory = nbl_allocate(lanes * s->lane_size + scores);
    if (!s->memory)
        return NBL_ERR_MEMORY;
    s->scores = s->memory + lanes * s->lane_size;
    for (size_t lane = 0; lane < lanes; lane++)
        memset(state_of(s, lane, 0), -1, states);
    return NBL_OK;
}

/* A bit for each allowed column of the run that starts at `column`. */
static uint64_t allowed_in_run(const nbl_selection *s, size_t column)
{
    const char *const allowed = s->search->allowed;
    return allowed ? nbl_load_bits(allowed + column / 8, nbl_min(NBL_SEARCH_RUN, s->n - column))
                   : UINT64_MAX;
}

static int64_t count_above(const nbl_selection *s, size_t column, const int32_t *merits,
                           size_t count, int32_t bar)
{
    int64_t found = 0;
    uint64_t hits;
    for (size_t j = 0; (j = s->kernel->find(merits, j, count, bar, &hits)) < count;
         j += NBL_SEARCH_RUN)
        found += __builtin_popcountll(hits & allowed_in_run(s, column + j));
    return found;
}

/* `hits` are those of the run at j, which is the first that has any. */
NBL_NOINLINE void offer_hits(const nbl_selection *s, heap h, size_t column, const int32_t *merits,
                             size_t count, size_t j, uint64_t hits)
{
    while (j < count) {
        for (hits &= allowed_in_run(s, column + j); hits; hits &= hits - 1) {
            const size_t at = j + (size_t)__builtin_ctzll(hits);
            offer(h, make_entry(merits[at], (int64_t)(column + at)));
        }
        j += NBL_SEARCH_RUN;
        j = s->kernel->find(merits, j, count, heap_bar(h, column + j), &hits);
    }
}

void nbl_offer_block(const nbl_selection *s, const nbl_block *block)
{
    const nbl_rect at = block->at;
    const char *row = block->sums;
    for (size_t query = at.row; query < at.row + at.rows; query++, row += block->stride) {
        const int32_t *const merits = (const int32_t *)row;
        query_state *const state = meet(s, block->lane, query);
        const heap h = heap_of(s, block->lane, query);
        if (s->search->counts)
            state->count += count_above(s, at.column, merits, at.columns, state->radius_bar);
        if (h.size == 0)
            continue;
        uint64_t hits;
        const size_t j = s->kernel->find(merits, 0, at.columns, heap_bar(h, at.column), &hits);
        if (j < at.columns)
            offer_hits(s, h, at.column, merits, at.columns, j, hits);
    }
}

void nbl_offer_score(const nbl_selection *s, size_t query, size_t column, int32_t score)
{
    query_state *const state = meet(s, 0, query);
    const int32_t merit = s->metric == NBL_EUCLIDEAN ? state->norm - score : score;
    if (merit > state->radius_bar && allowed_in_run(s, column - column % 8) >> column % 8 & 1) {
        state->count++;
        offer(heap_of(s, 0, query), make_entry(merit, (int64_t)column));
    }
}

static void end_query(const nbl_selection *s, size_t query)
{
    const nbl_search *const search = s->search;
    size_t lane = 0;
    while (lane + 1 < s->lanes && state_of(s, lane, query)->count < 0)
        lane++;
    query_state *const state = meet(s, lane, query);
    const heap best = heap_of(s, lane, query);
    while (++lane < s->lanes) {
        if (state_of(s, lane, query)->count < 0)
            continue;
        const heap other = heap_of(s, lane, query);
        for (size_t place = 0; place < other.size; place++)
            offer(best, other.entries[place]);
        state->count += state_of(s, lane, query)->count;
    }

    /* Results that must be merged first go to a list whose indices overwrite the heap. */
    const bool merge = search->flags & NBL_SEARCH_MERGE;
    const size_t found = sort_heap(best);
    const nbl_list list = nbl_list_of(search, query);
    const size_t scores = nbl_list_start(search, query) * sizeof(int32_t);
    const nbl_list fresh =
        merge ? (nbl_list){(char *)best.entries, s->scores + scores, found} : list;
    for (size_t place = 0; place < found; place++) {
        const entry e = best.entries[place];
        nbl_put_result(fresh, place, search->first_index + column_of(e),
                       score_bits_of(s, state->norm, merit_of(e)));
    }
    if (merge)
        nbl_merge_list(s->metric, fresh, list);
    else
        nbl_clear_list(s->metric, list, found);
    if (search->counts)
        nbl_store_s64(search->counts, query,
                      state->count + (merge ? nbl_load_s64(search->counts, query) : 0));
}

static void end_queries(void *selection, size_t first, size_t last)
{
    for (size_t query = first; query < last; query++)
        end_query(selection, query);
}

void nbl_end_selection(nbl_selection *s)
{
    const double nanoseconds =
        (double)nbl_list_start(s->search, s->m) * (NBL_HEAP_NANOSECONDS + (double)s->lanes);
    nbl_parallel_ranges(end_queries, s, s->m, 1,
                        nbl_threads_for(nanoseconds, nbl_get_num_threads()));
    nbl_free(s->memory);
}
