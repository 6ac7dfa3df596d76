/* Real threads: the library's, a caller's pool, and many callers at once. */
#include "threads_test.h"

#include "int8_test.h"
#include "standin/blis.h"
#include "threads/pieces.h"

typedef struct worker {
    pthread_t thread;
    nbl_task *task;
    void *argument;
    size_t index;
} worker;

static void *work(void *argument)
{
    const worker *const w = argument;
    w->task(w->argument, w->index);
    return NULL;
}

/* A thread for each task. `context` counts them. */
static void spawn_each(void *context, nbl_task *task, void *argument, size_t count)
{
    worker workers[64];
    *(_Atomic size_t *)context += count;
    for (size_t i = 0; i < count; i++) {
        workers[i] = (worker){.task = task, .argument = argument, .index = i};
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
            abort();
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
}

static _Atomic size_t spawned;
const nbl_pool spawning_pool = {spawn_each, &spawned};

enum { CALLERS = 64, COLUMNS = 32 };

typedef struct experts {
    matrix a, b, c;
    pthread_barrier_t done;
    size_t live;
} experts;

static void run_expert(void *argument, size_t index)
{
    experts *const e = argument;
    const dim_t k = e->a.columns;
    int8_t *const reordered =
        malloc(aocl_get_reorder_buf_size_s8s8s32os32('r', 'n', 'B', k, COLUMNS));
    aocl_reorder_s8s8s32os32('c', 'n', 'B', e->b.data, reordered, k, COLUMNS, e->b.ld);
    aocl_gemm_s8s8s32os32('r', 'n', 't', e->a.rows, COLUMNS, k, 1, e->a.data, k, 'n', reordered, k,
                          'r', 0, (int32_t *)e->c.data + index * COLUMNS, e->c.ld, NULL);
    free(reordered);
    pthread_barrier_wait(&e->done);
    if (index == 0)
        e->live = live_threads();
    pthread_barrier_wait(&e->done);
}

/* First, so that the callers also race to the library's first use. */
TEST(many_callers_share_operands_and_start_no_thread)
{
    if (quick)
        skip();
    enum { M = 24, K = 7168 };
    experts e = {.a = tight_matrix(NBL_S8, M, K),
                 .b = random_matrix(NBL_S8, K, COLUMNS, NBL_COL_MAJOR, NBL_NO_TRANS),
                 .c = tight_matrix(NBL_S32, M, CALLERS * COLUMNS)};
    const size_t before = live_threads() + 1; /* ThreadSanitizer starts one of its own */
    pthread_barrier_init(&e.done, NULL, CALLERS);
    spawn_each(&spawned, run_expert, &e, CALLERS);
    pthread_barrier_destroy(&e.done);
    assert_in_range(e.live, CALLERS, before + CALLERS);
    for (size_t i = 0; i < M; i++)
        for (size_t j = 0; j < COLUMNS; j++) {
            const double expected = int8_dot(e.a, e.b, i, j, 0, K, 0, 0);
            for (size_t caller = 0; caller < CALLERS; caller++)
                assert_true(get(e.c, i, caller * COLUMNS + j) == expected);
        }
}

typedef struct layer {
    matrix a, results[4];
    nbl_weights weights;
    nbl_epilogue epilogue;
} layer;

static void run_layer(void *argument, size_t index)
{
    const layer *const l = argument;
    if (int8_gemm(1, l->a, &l->weights, 0, l->results[index], NULL, &l->epilogue) != NBL_OK)
        abort();
}

TEST(every_thread_count_gives_the_same_bits)
{
    const nbl_op ops[] = {{.kind = NBL_OP_MUL, .x = nbl_per_tensor(&(float){1e-5F}, NBL_F32)},
                          {.kind = NBL_OP_GELU_ERF}};
    nbl_nanoseconds_per_thread = 0;
    for (size_t i = 0; i < repeats(30); i++) {
        const size_t m = random_in(1, 70), n = random_in(1, 300), k = random_in(1, 200);
        const matrix b = tight_matrix(NBL_S8, k, n);
        layer l = {.a = random_matrix(NBL_S8, m, k, random_order(), NBL_NO_TRANS),
                   .epilogue = {.type = random_in(NBL_F32, NBL_BITS), .ops = ops, .count = 2}};
        l.results[3] = random_matrix(l.epilogue.type, m, n, l.a.order, NBL_NO_TRANS);
        for (size_t r = 0; r < 3; r++)
            l.results[r] = copy_matrix(l.results[3]);
        nbl_set_num_threads(1);
        l.weights = int8_weights(b, true);
        run_layer(&l, 3);

        nbl_set_pool(i % 2 ? &spawning_pool : NULL);
        nbl_set_num_threads(random_in(2, 7));
        l.weights = int8_weights(b, true);
        spawn_each(&spawned, run_layer, &l, 3);
        for (size_t r = 0; r < 3; r++)
            assert_memory_equal(l.results[r].data, l.results[3].data, l.results[3].bytes);
        release_memory();
    }
}

bool multiply_ones(size_t side)
{
    int8_t *const ones = memset(malloc(side * side), 1, side * side);
    int32_t *const c = calloc(side * side, sizeof *c);
    nbl_weights b;
    bool right = nbl_wrap_s8(NBL_ROW_MAJOR, NBL_NO_TRANS, side, side, ones, side, &b) == NBL_OK &&
                 nbl_gemm_s8s8s32(NBL_ROW_MAJOR, NBL_NO_TRANS, side, side, side, 1, ones, side, &b,
                                  0, c, side, NULL, NULL) == NBL_OK;
    for (size_t i = 0; i < side * side; i++)
        right &= c[i] == (int32_t)side;
    free(ones);
    free(c);
    return right;
}

TEST(only_large_calls_reach_the_pool)
{
    assert_int_equal(nbl_set_pool(&(nbl_pool){0}), NBL_ERR_NULL);
    assert_ok(nbl_set_pool(&spawning_pool));
    assert_ok(nbl_set_num_threads(2));
    spawned = 0;
    assert_true(multiply_ones(48));
    assert_int_equal(spawned, 0);
    assert_true(multiply_ones(quick ? 48 : 400));
    assert_int_equal(spawned, quick ? 0 : 2);
    if (quick)
        return;

    /* One row has few products, but long enough to wait for its weights. */
    enum { N = 2048, K = 4096 };
    nbl_weights b;
    assert_ok(nbl_wrap_s8(NBL_ROW_MAJOR, NBL_TRANS, K, N, sparse_memory(N * K), K, &b));
    assert_ok(
        int8_gemm(1, tight_matrix(NBL_S8, 1, K), &b, 0, tight_matrix(NBL_S32, 1, N), NULL, NULL));
    assert_int_equal(spawned, 4);
}

static void read_count(void *count, size_t index NBL_UNUSED)
{
    *(size_t *)count = nbl_get_num_threads();
}

TEST(a_thread_can_have_its_own_count_and_pool)
{
    nbl_threads previous = {9, &spawning_pool};
    size_t elsewhere = 0;
    nbl_nanoseconds_per_thread = 0;
    assert_ok(nbl_set_num_threads(2));
    assert_ok(nbl_set_local_threads(&(nbl_threads){3, &spawning_pool}, &previous));
    assert_true(previous.count == 0 && previous.pool == NULL);
    assert_int_equal(nbl_get_num_threads(), 3);
    spawn_each(&spawned, read_count, &elsewhere, 1);
    assert_int_equal(elsewhere, 2);
    spawned = 0;
    assert_true(multiply_ones(160)); /* which even AMX's tiles let three threads share */
    assert_true(spawned > 0 && spawned % 3 == 0);

    assert_int_equal(nbl_set_local_threads(&(nbl_threads){.count = NBL_MAX_THREADS + 1}, NULL),
                     NBL_ERR_THREADS);
    assert_int_equal(nbl_set_local_threads(&(nbl_threads){.pool = &(nbl_pool){0}}, NULL),
                     NBL_ERR_NULL);
    assert_ok(nbl_set_local_threads(NULL, &previous));
    assert_true(previous.count == 3 && previous.pool == &spawning_pool);
    assert_int_equal(nbl_get_num_threads(), 2);
    spawned = 0;
    assert_true(multiply_ones(100));
    assert_int_equal(spawned, 0);
}

TEST(the_isa_cap_takes_only_known_names)
{
    assert_ok(nbl_set_isa("Portable"));
    assert_int_equal(nbl_set_isa("avx3"), NBL_ERR_ISA);
    assert_string_equal(nbl_get_isa(), "portable");
    assert_string_equal(nbl_kernel_s8(100), "portable");
    assert_ok(nbl_set_isa(NULL));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest threads[] = {
        CASE(many_callers_share_operands_and_start_no_thread),
        CASE(every_thread_count_gives_the_same_bits),
        CASE(only_large_calls_reach_the_pool),
        CASE(a_thread_can_have_its_own_count_and_pool),
        CASE(the_isa_cap_takes_only_known_names),
    };
    start_tests(argc, argv);
    RUN_ONCE(threads);
    run_pool_tests();
    run_system_tests();
    return finish_tests();
}
