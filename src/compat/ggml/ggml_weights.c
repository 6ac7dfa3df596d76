#include "compat/ggml/ggml_weights.h"

#include "reorder/gguf_restore.h"

#include <fcntl.h>
#include <narrowblas/blocks.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The start of a tensor's place in the second mapping. Its matrices' buffers follow. */
typedef struct slot {
    bool reordered;
    atomic_bool plain_is_gone;
    nbl_weights matrices[];
} slot;

typedef struct slot_layout {
    size_t count, first, each; /* matrices, and the offset and size of their buffers */
} slot_layout;

static size_t page_size(ggml_backend_buffer_type_t type NBL_UNUSED)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t whole_pages(size_t bytes) { return nbl_round_up(bytes, page_size(NULL)); }

static bool lay_out(const ggml_tensor *t, slot_layout *layout)
{
    if (t->view_src || !nbl_ggml.is_contiguous(t) || nbl_ggml.nbytes(t) == 0 ||
        nbl_reorder_size_gguf((int)t->type, (size_t)t->ne[0], (size_t)t->ne[1], &layout->each) !=
            NBL_OK)
        return false;
    layout->count = (size_t)(t->ne[2] * t->ne[3]);
    layout->first = nbl_round_up(sizeof(slot) + layout->count * sizeof(nbl_weights), NBL_LINE);
    layout->each = nbl_round_up(layout->each, NBL_LINE);
    return true;
}

bool nbl_ggml_can_reorder(const ggml_tensor *tensor) { return lay_out(tensor, &(slot_layout){0}); }

static size_t room_for(ggml_backend_buffer_type_t type NBL_UNUSED, const ggml_tensor *tensor)
{
    slot_layout layout;
    return nbl_max(nbl_ggml.nbytes(tensor), lay_out(tensor, &layout)
                                                ? layout.first + layout.count * layout.each
                                                : sizeof(slot));
}

static slot *slot_of(const ggml_tensor *tensor)
{
    return (slot *)((char *)tensor->data + whole_pages(tensor->buffer->size));
}

const nbl_weights *nbl_ggml_matrices(const ggml_tensor *tensor)
{
    if (!nbl_ggml_is_ours(tensor) || tensor->view_src || !slot_of(tensor)->reordered)
        return NULL;
    return slot_of(tensor)->matrices;
}

enum { READ_WRITE = PROT_READ | PROT_WRITE, ZEROS = MAP_PRIVATE | MAP_ANONYMOUS };

/* Puts zeros that take no memory yet in place of what was there. */
static void remap(void *where, size_t bytes, int protection)
{
    if (mmap(where, bytes, protection, ZEROS | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED) {
        nbl_host_print("ggml", "out of memory"); /* ggml's interface cannot report a failure */
        abort();
    }
}

void nbl_ggml_restore(const ggml_tensor *tensor)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* contexts may share a model */
    const ggml_tensor *const t = tensor->view_src ? tensor->view_src : tensor;
    slot *const s = slot_of(t);
    if (!s->plain_is_gone)
        return;
    pthread_mutex_lock(&lock);
    if (s->plain_is_gone) {
        char *const plain = t->data;
        remap(plain, nbl_ggml.nbytes(t), READ_WRITE);
        for (int64_t i = 0; i < t->ne[2] * t->ne[3]; i++)
            nbl_restore_gguf((int)t->type, &s->matrices[i], plain + i * t->nb[2], t->nb[2]);
        s->plain_is_gone = false;
    }
    pthread_mutex_unlock(&lock);
}

/* llama.cpp leaves the model's file mapped, so the weights would count twice in the memory of the
 * process. Dropping a page loses nothing if it is a file's, which Linux tells in this bit. */
static void drop_file_pages(const void *data, size_t size)
{
    enum { BATCH = 512, IS_FILE_PAGE = 61 };
    const size_t page = page_size(NULL), end = ((uintptr_t)data + size) / page;
    const int map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (map < 0)
        return;
    for (size_t at = nbl_ceil_div((uintptr_t)data, page); at < end; at += BATCH) {
        uint64_t entries[BATCH];
        const size_t count = nbl_min(BATCH, end - at), bytes = count * sizeof *entries;
        bool droppable =
            pread(map, entries, bytes, (off_t)(at * sizeof *entries)) == (ssize_t)bytes;
        for (size_t i = 0; droppable && i < count; i++)
            droppable = entries[i] >> IS_FILE_PAGE & 1;
        if (!droppable)
            break;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        madvise((void *)(at * page), count * page, MADV_DONTNEED);
    }
    close(map);
}

/* ggml has no threads while a model loads, so the library's own do the work, on every CPU. */
static size_t loading_threads(void)
{
    static _Atomic size_t count;
    if (!count)
        count = getenv("NBL_NUM_THREADS") ? nbl_get_num_threads() : nbl_get_num_cpus();
    return count;
}

/* False if the library refuses the weights, as it does those with a scale that is not finite. */
static bool reorder(const ggml_tensor *t, const char *blocks)
{
    slot_layout layout;
    if (!lay_out(t, &layout))
        return false;
    nbl_threads previous = {0};
    nbl_set_local_threads(&(nbl_threads){.count = loading_threads()}, &previous);
    slot *const s = slot_of(t);
    nbl_status status = NBL_OK;
    for (size_t i = 0; status == NBL_OK && i < layout.count; i++)
        status = nbl_reorder_gguf(
            (int)t->type, (size_t)t->ne[0], (size_t)t->ne[1], blocks + i * t->nb[2], t->nb[2],
            (char *)s + layout.first + i * layout.each, layout.each, &s->matrices[i]);
    nbl_set_local_threads(&previous, NULL);
    return status == NBL_OK;
}

static void set_tensor(ggml_backend_buffer_t buffer NBL_UNUSED, ggml_tensor *tensor,
                       const void *data, size_t offset, size_t size)
{
    nbl_ggml_restore(tensor);
    slot *const s = slot_of(tensor->view_src ? tensor->view_src : tensor);
    s->reordered = size == nbl_ggml.nbytes(tensor) && reorder(tensor, data);
    if (s->reordered) {
        remap(tensor->data, size, PROT_NONE);
        s->plain_is_gone = true;
    } else {
        memcpy((char *)tensor->data + offset, data, size);
    }
    drop_file_pages(data, size);
}

static void get_tensor(ggml_backend_buffer_t buffer NBL_UNUSED, const ggml_tensor *tensor,
                       void *data, size_t offset, size_t size)
{
    nbl_ggml_restore(tensor);
    memcpy(data, (const char *)tensor->data + offset, size);
}

static void *get_base(ggml_backend_buffer_t buffer) { return buffer->context; }

static void clear(ggml_backend_buffer_t buffer, uint8_t value)
{
    remap(buffer->context, 2 * whole_pages(buffer->size), READ_WRITE);
    memset(buffer->context, value, value ? buffer->size : 0);
}

static void free_buffer(ggml_backend_buffer_t buffer)
{
    munmap(buffer->context, 2 * whole_pages(buffer->size));
}

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t size)
{
    const size_t half = whole_pages(size);
    char *const memory = mmap(NULL, 2 * half, READ_WRITE, ZEROS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    /* The second half will be filled, so let the system refuse it now if it is far too large. */
    if (mmap(memory + half, half, READ_WRITE, ZEROS | MAP_FIXED, -1, 0) == MAP_FAILED) {
        munmap(memory, 2 * half);
        return NULL;
    }
    const struct ggml_backend_buffer_i calls = {.free_buffer = free_buffer,
                                                .get_base = get_base,
                                                .set_tensor = set_tensor,
                                                .get_tensor = get_tensor,
                                                .clear = clear};
    return nbl_ggml.backend_buffer_init(type, calls, memory, size);
}

static const char *type_name(ggml_backend_buffer_type_t type NBL_UNUSED) { return "narrowblas"; }

struct ggml_backend_buffer_type nbl_ggml_buffer_type = {.iface = {.get_name = type_name,
                                                                  .alloc_buffer = alloc_buffer,
                                                                  .get_alignment = page_size,
                                                                  .get_alloc_size = room_for}};
