/* The sweep times every public call on random shapes, and lists the slowest first. */
#ifndef SWEEP_H
#define SWEEP_H

#include "bench.h"

enum { SWEEP_MOST_ELEMENTS = 16 << 20, SWEEP_GROUP = 128 };

/* The operands of one timing. A is m x k, B is k x n and C is m x n, with no gaps. */
typedef struct sample {
    size_t m, n, k;
    nbl_order order;
    nbl_trans transa, transb;
    const void *a, *b;
    void *c;                   /* also the output of a helper */
    size_t lda, ldb, ldc, ldo; /* the last is for a helper's output of A's or B's shape */
    const struct weights_kind *kind;
    void *buffer;
    size_t size;
    nbl_weights weights;
    const struct sweep_call *call;
    const float *floats; /* many, for scales and biases */
    const void *bytes;   /* many, each below 16 */
    void *spare;         /* room for side outputs */
} sample;

/* A way to reorder B. The sweep times that, and opening the result, as well as using it. */
typedef struct weights_kind {
    const char *name;
    nbl_type type; /* of the plain B; 0 if that is packed, and about as large as the buffer */
    int variant;   /* bits, or a GGUF type */
    size_t k_step, n_step; /* what k and n must be multiples of, if anything */
    enum { DENSE, CODES, BLOCK_SPARSE } content; /* codes are bytes below 16 */
    bool one_storage;                            /* the call has no order or transpose */
    bool foreign; /* the buffer has no header, so there is nothing to open */
    nbl_status (*size)(sample *s);
    nbl_status (*reorder)(sample *s);
} weights_kind;

typedef struct sweep_call {
    const char *name;
    nbl_status (*run)(const sample *s);
    /* For a product, the call whose usual rate is its yardstick. NULL for a helper. */
    const char *like;
    const weights_kind *weights; /* what B is reordered to first, or NULL */
    /* The types of what it reads and writes, 0 for none. `new_a` and `new_b` are outputs with the
     * shapes of A and B. */
    nbl_type a, b, c, new_a, new_b;
    int variant;      /* bits, planes or a group, as `run` likes */
    size_t most_k;    /* 0 for no limit */
    bool small_a;     /* each byte of A is below 16 */
    bool one_storage; /* A and C are row-major */
    bool plain_order; /* the order is row-major, but transposes vary */
} sweep_call;

/* The places in sweep_weights of the kinds that products use. */
enum {
    S8_WEIGHTS,
    XNOR_WEIGHTS,
    LUT_S8_WEIGHTS,
    LUT_S16_WEIGHTS,
    LUT_F32_WEIGHTS,
    NF4_WEIGHTS,
    UNIFORM_6_WEIGHTS,
    SPARSE_F32_WEIGHTS,
    SPARSE_S16_WEIGHTS,
    SPARSE_S8_WEIGHTS,
    FLOATS_8_WEIGHTS,
    Q4_0_WEIGHTS,
    Q4_K_WEIGHTS,
    Q6_K_WEIGHTS,
    GPTQ_WEIGHTS
};

/* Each list ends with an entry that has no name. */
extern const weights_kind sweep_weights[], compat_weights[];
extern const sweep_call product_calls[], helper_calls[], compat_calls[];

/* NF4 for 4 bits and otherwise uniform, with a scale for each SWEEP_GROUP of k. */
nbl_codebook sweep_codebook(const sample *s, int bits);

#endif
