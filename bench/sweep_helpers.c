/* The native calls that are not products or reorders, for the sweep. */
#include "sweep.h"

#include <string.h>

#define PLAIN_A(s) (s)->order, (s)->transa, (s)->m, (s)->k, (s)->a
#define SHAPE_OF_B(s) (s)->order, (s)->transb, (s)->k, (s)->n

static int32_t *zeros_of(const sample *s, nbl_type type)
{
    return type == NBL_U8 ? (int32_t *)s->spare + SWEEP_MOST_ELEMENTS / 2 : NULL;
}

static nbl_status quantise_activations(const sample *s)
{
    return nbl_quantise_activations(PLAIN_A(s), s->call->a, s->lda, (size_t)s->call->variant, s->c,
                                    s->ldo, s->spare, zeros_of(s, s->call->new_a));
}

static nbl_status quantise_weights(const sample *s)
{
    return nbl_quantise_weights(SHAPE_OF_B(s), s->b, s->call->b, s->ldb, (size_t)s->call->variant,
                                s->c, s->ldo, s->spare, NULL);
}

static nbl_status quantise_codebook(const sample *s)
{
    const nbl_codebook codebook = sweep_codebook(s, s->call->variant);
    return nbl_quantise_codebook(SHAPE_OF_B(s), s->b, s->call->b, s->ldb, &codebook, s->c, s->ldo,
                                 s->spare, NULL);
}

static nbl_status dequantise(const sample *s)
{
    return nbl_dequantise_codebook(SHAPE_OF_B(s), &s->weights, s->c, s->call->new_b, s->ldo);
}

static nbl_status dequantise_rows(const sample *s)
{
    return nbl_dequantise_rows(s->n, NULL, &s->weights, s->c, s->call->new_b, s->k);
}

static nbl_status pack_bits(const sample *s)
{
    return nbl_pack_bits(NBL_SET_IF_POSITIVE, s->m, s->k, s->a, s->call->a, s->lda, s->c, s->ldo);
}

static nbl_status unpack_bits(const sample *s)
{
    return nbl_unpack_bits(NBL_SET_IF_POSITIVE, s->m, s->k, s->a, s->lda, s->c, s->call->new_a,
                           s->ldo);
}

static nbl_status transpose_bits(const sample *s)
{
    return nbl_transpose_bits(s->k, s->n, s->b, s->ldb, s->c, (s->k + 7) / 8);
}

/* n filters of 3 x 3 taps. */
static nbl_status binarise_filters(const sample *s)
{
    return nbl_binarise_filters(NBL_SET_IF_POSITIVE,
                                s->order == NBL_ROW_MAJOR ? NBL_NHWC : NBL_NCHW, s->n, s->k / 9, 9,
                                s->b, s->c, (s->k + 7) / 8, s->spare);
}

/* Pairs of m pixels, with k channels. */
static nbl_status max_pool(const sample *s)
{
    const nbl_geometry geometry = {
        .batch = 1,
        .channels = s->k,
        .y = {.size = 1, .filter = 1, .stride = 1, .dilation = 1},
        .x = {.size = s->m, .filter = 2, .stride = 1, .dilation = 1, .after = 1}};
    return nbl_max_pool_bits(&geometry, NBL_SET_IF_POSITIVE, s->a, s->lda, s->c, s->ldo);
}

/* Only one of the planes is counted as written. */
static nbl_status pack_planes(const sample *s)
{
    return nbl_pack_planes(PLAIN_A(s), s->lda, (unsigned)s->call->variant, s->c, s->ldo,
                           (s->m + 8) * (s->k + 8) / 8);
}

/* It works in place, so the copy that comes first is timed with it. */
static nbl_status prune(const sample *s)
{
    memcpy(s->c, s->b, s->k * s->n * sizeof(float));
    return nbl_prune_sparse(SHAPE_OF_B(s), s->c, NBL_F32, s->ldb, 0.1);
}

/* The six gates and the state of each unit make up A. */
static nbl_status gru(const sample *s)
{
    const size_t width = s->k / 7, part = 3 * width * s->m;
    if (s->call->a == NBL_F32)
        return nbl_gru_f32(s->m, width, s->a, NULL, s->floats + part, 3 * width,
                           s->floats + 2 * part, s->c, width);
    const int32_t *const gates = s->a;
    return nbl_gru_s16(s->m, width, gates, NULL, gates + part, 3 * width, 28,
                       (const void *)(gates + 2 * part), s->c, width, 15);
}

static nbl_status add_vectors(const sample *s)
{
    return nbl_add_vectors(s->m * s->k, s->a, s->c, s->call->a, s->c);
}

static nbl_status norms(const sample *s) { return nbl_norms_s8(s->n, s->k, s->b, s->k, s->spare); }

/* One query, whose candidates are all n rows. */
static nbl_status rescore(const sample *s)
{
    int64_t indices[10], *const candidates = s->spare;
    for (size_t j = 0; j < s->n; j++)
        candidates[j] = (int64_t)(s->n - 1 - j);
    return nbl_rescore_s8(NBL_INNER_PRODUCT, 1, s->n, s->k, s->bytes, s->k, s->b, s->k, candidates,
                          s->n, &(nbl_search){.top = 10, .indices = indices, .scores = s->c});
}

const sweep_call helper_calls[] = {
    {"quantise activations", quantise_activations, .a = NBL_F32, .new_a = NBL_S8},
    {"quantise activations u8 32", quantise_activations, .a = NBL_BF16, .new_a = NBL_U8,
     .variant = 32},
    {"quantise weights", quantise_weights, .b = NBL_F32, .new_b = NBL_S8, .variant = SWEEP_GROUP},
    {"quantise codebook nf4", quantise_codebook, .b = NBL_F32, .new_b = NBL_U8, .variant = 4},
    {"dequantise codebook", dequantise, .weights = &sweep_weights[NF4_WEIGHTS], .new_b = NBL_F32},
    {"dequantise rows", dequantise_rows, .weights = &sweep_weights[Q4_K_WEIGHTS], .new_b = NBL_F32,
     .one_storage = true},
    {"pack bits f32", pack_bits, .a = NBL_F32, .new_a = NBL_BITS, .one_storage = true},
    {"pack bits f16", pack_bits, .a = NBL_F16, .new_a = NBL_BITS, .one_storage = true},
    {"pack bits s8", pack_bits, .a = NBL_S8, .new_a = NBL_BITS, .one_storage = true},
    {"unpack bits", unpack_bits, .a = NBL_BITS, .new_a = NBL_F32, .one_storage = true},
    {"transpose bits", transpose_bits, .b = NBL_BITS, .new_b = NBL_BITS, .one_storage = true},
    {"binarise filters", binarise_filters, .b = NBL_F32, .new_b = NBL_BITS},
    {"max pool bits", max_pool, .a = NBL_BITS, .new_a = NBL_BITS, .one_storage = true},
    {"pack planes", pack_planes, .a = NBL_U8, .new_a = NBL_BITS, .variant = 3},
    {"prune sparse", prune, .b = NBL_F32, .new_b = NBL_F32},
    {"gru f32", gru, .a = NBL_F32, .one_storage = true},
    {"gru s16", gru, .a = NBL_S32, .one_storage = true},
    {"add vectors", add_vectors, .a = NBL_S16, .new_a = NBL_S16, .one_storage = true},
    {"norms s8", norms, .b = NBL_S8, .one_storage = true, .most_k = NBL_MAX_EUCLIDEAN_K},
    {"rescore s8", rescore, .b = NBL_S8, .one_storage = true, .most_k = NBL_MAX_INNER_PRODUCT_K},
    {0},
};
