#include "reorder/header.h"

/* Each family has its own, so a new layout of one does not lock older readers out of the rest. */
static const uint16_t newest_versions[] = {
    [NBL_FAMILY_INT8] = 1,     [NBL_FAMILY_XNOR] = 1,   [NBL_FAMILY_LUT] = 1,
    [NBL_FAMILY_CODEBOOK] = 1, [NBL_FAMILY_SPARSE] = 1, [NBL_FAMILY_BLOCKS] = 2,
};

/* The high byte and the line ends show up a transfer in text mode. */
static const uint8_t magic[8] = {0x89, 'N', 'B', 'L', '\r', '\n', 0x1a, '\n'};

typedef struct header {
    uint8_t magic[8];
    uint16_t version, family, type, variant;
    uint64_t k, n, payload, detail[2], checksum;
} header;

_Static_assert(sizeof(header) == NBL_HEADER_SIZE, "the header has no padding");

_Static_assert(offsetof(header, n) == NBL_HEADER_N, "nbl_stored_columns reads it there");

bool nbl_is_family(nbl_family family)
{
    return (size_t)family < NBL_COUNT(newest_versions) && newest_versions[family];
}

/* 64-bit FNV-1a. */
static uint64_t checksum(const header *h)
{
    const uint8_t *const bytes = (const uint8_t *)h;
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < offsetof(header, checksum); i++)
        hash = (hash ^ bytes[i]) * 0x100000001b3;
    return hash;
}

nbl_status nbl_buffer_size(size_t payload, size_t *size)
{
    if (!size)
        return NBL_ERR_NULL;
    if (payload > NBL_MAX_BYTES - NBL_HEADER_SIZE)
        return NBL_ERR_TOO_LARGE;
    *size = NBL_HEADER_SIZE + payload;
    return NBL_OK;
}

nbl_status nbl_check_buffer(const void *buffer, size_t size, size_t payload)
{
    size_t needed;
    NBL_TRY(nbl_buffer_size(payload, &needed));
    if (!buffer)
        return NBL_ERR_NULL;
    return size < needed ? NBL_ERR_SHORT : NBL_OK;
}

void nbl_write_header(void *buffer, const nbl_weights *weights, size_t payload)
{
    nbl_write_header_as(1, buffer, weights, payload);
}

void nbl_write_header_as(uint16_t version, void *buffer, const nbl_weights *weights, size_t payload)
{
    header h = {.version = version,
                .family = (uint16_t)weights->family,
                .type = (uint16_t)weights->type,
                .variant = weights->variant,
                .k = weights->k,
                .n = weights->n,
                .payload = payload,
                .detail = {weights->detail[0], weights->detail[1]}};
    memcpy(h.magic, magic, sizeof magic);
    h.checksum = checksum(&h);
    memcpy(buffer, &h, sizeof h);
}

static nbl_status read_whole_header(const void *buffer, size_t size, header *h)
{
    if (!buffer)
        return NBL_ERR_NULL;
    if (memcmp(buffer, magic, nbl_min(size, sizeof magic)) != 0)
        return NBL_ERR_FOREIGN;
    if (size < sizeof *h)
        return NBL_ERR_SHORT;
    memcpy(h, buffer, sizeof *h);
    /* Before the checksum, which a later version is free to change. */
    if (nbl_is_family(h->family) && h->version > newest_versions[h->family])
        return NBL_ERR_VERSION;
    if (h->checksum != checksum(h) || h->version == 0 || h->k > NBL_MAX_DIMENSION ||
        h->n > NBL_MAX_DIMENSION || h->payload > NBL_MAX_BYTES)
        return NBL_ERR_DAMAGED;
    return NBL_OK;
}

nbl_status nbl_read_family(const void *buffer, size_t size, nbl_family *family)
{
    header h;
    NBL_TRY(read_whole_header(buffer, size, &h));
    *family = (nbl_family)h.family;
    return nbl_is_family(*family) ? NBL_OK : NBL_ERR_VERSION;
}

nbl_status nbl_read_header(const void *buffer, size_t size, nbl_family family, nbl_weights *weights,
                           size_t *payload)
{
    header h;
    NBL_TRY(read_whole_header(buffer, size, &h));
    if (h.family != family)
        return NBL_ERR_FAMILY;
    if (h.payload > size - sizeof h)
        return NBL_ERR_SHORT;
    *weights = (nbl_weights){.family = family,
                             .type = (nbl_type)h.type,
                             .k = h.k,
                             .n = h.n,
                             .data = (const char *)buffer + sizeof h,
                             .detail = {h.detail[0], h.detail[1]},
                             .variant = h.variant};
    *payload = h.payload;
    return NBL_OK;
}
