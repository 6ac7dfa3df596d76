/* An importer only moves a block's bits and adds constants to them. So its inverse need not be
 * written for each type: importing blocks with one bit set shows where each bit goes. */
#include "reorder/gguf_restore.h"

#include "reorder/gguf.h"

#include <narrowblas/blocks.h>

enum { STRIP = NBL_BLOCKS_STRIP, BLOCK = NBL_BLOCKS_BLOCK, CHUNK = NBL_BLOCKS_CHUNK };

/* What one block holds, with a byte for each code and sub-scale. */
enum { CODES = 0, SUBS = CHUNK, SCALE = SUBS + BLOCK, MINIMUM = SCALE + 2, FIELDS = MINIMUM + 2 };
enum { LARGEST_BLOCK = 256 }; /* bytes */

typedef struct wiring {
    uint8_t constants[FIELDS];
    struct {
        uint16_t field;
        uint8_t mask;
    } bits[8 * LARGEST_BLOCK];
} wiring;

static void import_block(int type, size_t group, const uint8_t *block, uint8_t *fields)
{
    nbl_gguf_importer gguf;
    nbl_plain_chunk plain = {0};
    nbl_describe_gguf(type, group, 1, &gguf);
    gguf.blocks = block;
    gguf.importer.read(&gguf.importer, (nbl_rect){0, 0, group, 1}, &plain);
    memcpy(fields + CODES, plain.codes[0], CHUNK);
    memcpy(fields + SUBS, plain.subs[0], BLOCK);
    memcpy(fields + SCALE, plain.scales[0], 2);
    memcpy(fields + MINIMUM, plain.offsets[0], 2);
}

static void trace_wiring(int type, size_t group, size_t size, wiring *w)
{
    uint8_t block[LARGEST_BLOCK] = {0}, fields[FIELDS];
    import_block(type, group, block, w->constants);
    for (size_t bit = 0; bit < 8 * size; bit++) {
        block[bit / 8] = (uint8_t)(1U << bit % 8);
        import_block(type, group, block, fields);
        block[bit / 8] = 0;
        uint16_t field = 0;
        while (field < FIELDS - 1 && fields[field] == w->constants[field])
            field++;
        w->bits[bit].field = field;
        w->bits[bit].mask = (uint8_t)(fields[field] - w->constants[field]);
    }
}

/* Row p of a column, in lines that codes.h draws. */
static uint8_t stored_code(const uint8_t *column, unsigned bits, size_t p)
{
    const size_t at = p / 4 * bits;
    const uint8_t *const first = column + at / 8 * NBL_LINE + p % 4;
    const unsigned pair = *first | (at % 8 + bits > 8 ? (unsigned)first[NBL_LINE] << 8 : 0);
    return (uint8_t)(pair >> at % 8 & ((1U << bits) - 1));
}

/* The block of a strip's column j that starts at row p. */
static void read_fields(const nbl_blocks_format *format, const nbl_strip_map *map,
                        const uint8_t *strip, size_t j, size_t p, uint8_t *fields)
{
    const nbl_chunk_map at = nbl_map_chunk(map, p - p % CHUNK);
    const size_t size = nbl_type_size(format->scale_type);
    const size_t record = p % CHUNK / format->group * map->scale_stride + j * size;
    for (size_t i = 0; i < format->group; i++)
        fields[CODES + i] = stored_code(strip + at.codes + 4 * j, format->bits, p % CHUNK + i);
    for (size_t i = 0; i < nbl_sub_count(format); i++)
        fields[SUBS + i] = stored_code(strip + at.subs + 4 * j, format->sub_bits, i);
    memcpy(fields + SCALE, strip + at.scales + record, size);
    memcpy(fields + MINIMUM, strip + at.offsets + record, nbl_offset_size(format));
}

/* TQ1_0's codes are the exception: a byte is a fraction of 256 whose digits in base 3 they are. */
static void write_trits(const uint8_t *codes, size_t run, size_t digits, uint8_t *to)
{
    for (size_t i = 0; i < run; i++) {
        unsigned number = 0;
        for (size_t digit = 0; digit < 5; digit++)
            number = 3 * number + (digit < digits ? codes[digit * run + i] : 0);
        to[i] = (uint8_t)nbl_ceil_div(256 * number, 243);
    }
}

static void write_block(int type, const wiring *w, const uint8_t *fields, size_t size,
                        uint8_t *block)
{
    for (size_t i = 0; i < size; i++) {
        unsigned byte = 0;
        for (size_t b = 0; b < 8; b++) {
            const size_t field = w->bits[8 * i + b].field;
            byte |=
                (unsigned)(((fields[field] - w->constants[field]) & w->bits[8 * i + b].mask) != 0)
                << b;
        }
        block[i] = (uint8_t)byte;
    }
    if (type == NBL_GGUF_TQ1_0) {
        write_trits(fields + CODES, 32, 5, block);
        write_trits(fields + CODES + 160, 16, 5, block + 32);
        write_trits(fields + CODES + 240, 4, 4, block + 48);
    }
}

void nbl_restore_gguf(int type, const nbl_weights *weights, void *blocks, size_t size)
{
    const nbl_blocks_format format = nbl_blocks_format_of(weights);
    const nbl_strip_map map = nbl_blocks_map(&format, weights->k);
    const size_t block_size = size / nbl_max(weights->k / format.group * weights->n, 1);
    wiring w;
    trace_wiring(type, format.group, block_size, &w);

    uint8_t fields[FIELDS] = {0}, *block = blocks;
    for (size_t j = 0; j < weights->n; j++) {
        const uint8_t *const strip =
            (const uint8_t *)weights->data + map.strips + j / STRIP * map.stride;
        for (size_t p = 0; p < weights->k; p += format.group, block += block_size) {
            read_fields(&format, &map, strip, j % STRIP, p, fields);
            write_block(type, &w, fields, block_size, block);
        }
    }
}
