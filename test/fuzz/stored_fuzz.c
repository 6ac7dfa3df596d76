/* Makes a buffer of any family, damages it, forges the checksum, and multiplies if it opens. */
#include "fuzz.h"
#include "reorder/header.h"

#include <stdlib.h>

static void *reorder_blocks(size_t k, size_t n, size_t *size)
{
    enum { ROOM = 1 << 16 };
    uint8_t *const bytes = some_bytes(ROOM);
    int32_t *const g_idx = some_bytes(4 * k);
    for (size_t i = 0; i < ROOM; i++)
        bytes[i] &= 0xbf; /* so that no scale is infinite */
    const int type = (int)choose(NBL_GGUF_Q2_0);
    const size_t whole = nbl_round_up(k, 256);
    if (nbl_reorder_size_gguf(type, whole, n, size) == NBL_OK) {
        void *const buffer = some_bytes(*size);
        return nbl_reorder_gguf(type, whole, n, bytes, ROOM, buffer, *size, NULL) ? NULL : buffer;
    }
    const nbl_packed packed = {.packing = NBL_PACKING_NBITS,
                               .bits = 2 << choose(2),
                               .group = 16 + 16 * choose(4),
                               .codes = {bytes, ROOM},
                               .scales = {bytes, ROOM},
                               .zeros = {choose(1) ? bytes : NULL, ROOM},
                               .scale_type = NBL_F16 + choose(2),
                               .float_zeros = (int)choose(1),
                               .g_idx = {choose(1) ? g_idx : NULL, 4 * k}};
    for (size_t p = 0; p < k; p++)
        g_idx[k - 1 - p] = (int32_t)(p / packed.group);
    if (nbl_reorder_size_packed(k, n, &packed, size) != NBL_OK)
        return NULL;
    void *const buffer = some_bytes(*size);
    return nbl_reorder_packed(k, n, &packed, buffer, *size, NULL) ? NULL : buffer;
}

/* Returns the buffer. */
static void *reorder(nbl_family family, size_t k, size_t n, size_t *size)
{
    const nbl_order r = NBL_ROW_MAJOR;
    const nbl_trans t = NBL_NO_TRANS;
    const nbl_type type = (nbl_type[]){NBL_S8, NBL_S16, NBL_F32}[choose(2)];
    uint8_t *const b =
        type == NBL_F32 ? (void *)some_floats(k * n) : some_bytes(k * n * nbl_type_size(type));
    nbl_codebook codebook = nbl_codebook_uniform(1 + choose(7));
    void *buffer = NULL;
#define SIZED(call) ((call) == NBL_OK && (buffer = some_bytes(*size)))
    switch (family) {
    case NBL_FAMILY_INT8:
        return SIZED(nbl_reorder_size_s8(k, n, size)) &&
                       !nbl_reorder_s8(r, t, k, n, (int8_t *)b, n, buffer, *size, NULL)
                   ? buffer
                   : NULL;
    case NBL_FAMILY_XNOR:
        return SIZED(nbl_reorder_size_xnor(k, n, size)) &&
                       !nbl_reorder_xnor(r, t, k, n, b, n, buffer, *size, NULL)
                   ? buffer
                   : NULL;
    case NBL_FAMILY_LUT:
        return SIZED(nbl_reorder_size_lut(k, n, type, size)) &&
                       !nbl_reorder_lut(r, t, k, n, b, type, n, buffer, *size, NULL)
                   ? buffer
                   : NULL;
    case NBL_FAMILY_BLOCKS:
        return reorder_blocks(k, n, size);
    case NBL_FAMILY_CODEBOOK:
        codebook.group = 4 * choose(16);
        codebook.scale = nbl_per_tensor(choose(1) ? "\0\x3c\0\x3c" : NULL, NBL_F16 + choose(2));
        codebook.zero = nbl_per_tensor(choose(1) ? "\1" : NULL, NBL_S8);
        return SIZED(nbl_reorder_size_codebook(k, n, &codebook, size)) &&
                       !nbl_reorder_codebook_stream(r, t, k, n, b, k * n, &codebook, buffer, *size,
                                                    NULL)
                   ? buffer
                   : NULL;
    default:
        return !nbl_prune_sparse(r, t, k, n, b, type, n, (double)choose(8) / 8) &&
                       SIZED(nbl_reorder_size_sparse(r, t, k, n, b, type, n, NULL, size)) &&
                       !nbl_reorder_sparse(r, t, k, n, b, type, n, NULL, buffer, *size, NULL)
                   ? buffer
                   : NULL;
    }
}

static void forge_checksum(uint8_t *header)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < NBL_HEADER_SIZE - sizeof hash; i++)
        hash = (hash ^ header[i]) * 0x100000001b3;
    memcpy(header + NBL_HEADER_SIZE - sizeof hash, &hash, sizeof hash);
}

void fuzz_once(void)
{
    const nbl_family family = NBL_FAMILY_INT8 + choose(5);
    const size_t k = choose(140), n = choose(140);
    size_t size = 0;
    uint8_t *const buffer = reorder(family, k, n, &size);
    if (!buffer)
        abort();
    for (size_t edits = choose(7); edits; edits--) {
        const size_t within[] = {NBL_HEADER_SIZE, nbl_min(size, 256), size, size};
        buffer[choose(within[choose(3)] - 1)] = choose(255);
    }
    forge_checksum(buffer);

    /* In a block of another length, at an odd address. */
    const size_t length = choose(3) ? size : choose(2 * size), shift = choose(1);
    const uint8_t *const stored =
        memcpy((uint8_t *)some_bytes(length + shift) + shift, buffer, nbl_min(size, length));
    nbl_weights weights;
    if (nbl_open(stored, length, &weights) != NBL_OK)
        return;
    const size_t first = choose(2) * NBL_COLUMN_STEP;
    if (first && first <= weights.n &&
        nbl_view_columns(&weights, first, weights.n - first, &weights) != NBL_OK)
        abort();
    multiply(&weights);
}
