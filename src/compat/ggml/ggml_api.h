/* The public part of the ggml that loaded the plug-in. Its functions are looked up rather than
 * linked, so that one build serves every ggml, even one that Python keeps private. */
#ifndef NBL_GGML_API_H
#define NBL_GGML_API_H

#include "compat/host/host.h"

#include <stdatomic.h>

typedef struct ggml_backend ggml_backend;
typedef struct ggml_buffer ggml_buffer;
typedef struct ggml_buffer_type ggml_buffer_type;
typedef struct ggml_context ggml_context;
typedef struct ggml_device ggml_device;
typedef struct ggml_graph ggml_graph;
typedef struct ggml_registry ggml_registry;

/* The GGUF format fixes the numbers of types. */
enum { GGML_F32 = 0, GGML_F16 = 1, GGML_I32 = 26, GGML_BF16 = 30 };
enum { GGML_CPU_DEVICE = 0, GGML_HOLDS_WEIGHTS = 1, GGML_FAILED = -1, GGML_ALL_THREADS = -1 };
enum { GGML_SOURCES = 10, GGML_PARAMETERS = 16 };

/* Dimension 0 is the contiguous one, so a matrix of weights is ne[1] rows of ne[0]. The strides,
 * nb, are in bytes. ggml_layout.c checks this structure against the real one. */
typedef struct ggml_tensor {
    int type;
    ggml_buffer *buffer;
    int64_t ne[4];
    size_t nb[4];
    int op;
    int32_t op_params[GGML_PARAMETERS], flags;
    struct ggml_tensor *src[GGML_SOURCES], *view_src;
    size_t view_offs;
    void *data;
    char name[64], unused[16];
} ggml_tensor;

typedef struct ggml_arena {
    size_t size;
    void *memory;
    bool no_data;
} ggml_arena;

typedef void ggml_custom_function(ggml_tensor *node, int thread, int threads, void *context);
typedef int ggml_compute_function(ggml_backend *backend, ggml_graph *graph);
typedef ggml_buffer_type **ggml_extra_types_function(ggml_device *device);
#define GGML_EXTRA_TYPES "ggml_backend_dev_get_extra_bufts"

/* Room for any of ggml's private objects, which are mostly tables of functions. */
typedef struct ggml_object {
    nbl_any_function *slots[32];
} ggml_object;

/* Each function's result, its name after "ggml_", and its parameters. */
#define NBL_GGML_FUNCTIONS(F)                                                                      \
    F(ggml_buffer *, backend_alloc_ctx_tensors_from_buft, ggml_context *, ggml_buffer_type *)      \
    F(void, backend_buffer_clear, ggml_buffer *, uint8_t)                                          \
    F(void, backend_buffer_free, ggml_buffer *)                                                    \
    F(void *, backend_buffer_get_base, ggml_buffer *)                                              \
    F(size_t, backend_buffer_get_size, ggml_buffer *)                                              \
    F(ggml_buffer_type *, backend_buffer_get_type, ggml_buffer *)                                  \
    F(int, backend_buffer_get_usage, ggml_buffer *)                                                \
    F(ggml_buffer *, backend_buffer_init, ggml_buffer_type *, ggml_object, void *, size_t)         \
    F(bool, backend_buffer_is_host, ggml_buffer *)                                                 \
    F(ggml_buffer *, backend_buft_alloc_buffer, ggml_buffer_type *, size_t)                        \
    F(size_t, backend_buft_get_alignment, ggml_buffer_type *)                                      \
    F(size_t, backend_buft_get_alloc_size, ggml_buffer_type *, const ggml_tensor *)                \
    F(ggml_device *, backend_buft_get_device, ggml_buffer_type *)                                  \
    F(const char *, backend_buft_name, ggml_buffer_type *)                                         \
    F(ggml_buffer_type *, backend_cpu_buffer_type, void)                                           \
    F(ggml_registry *, backend_dev_backend_reg, ggml_device *)                                     \
    F(size_t, backend_dev_count, void)                                                             \
    F(ggml_device *, backend_dev_get, size_t)                                                      \
    F(ggml_buffer_type *, backend_dev_host_buffer_type, ggml_device *)                             \
    F(ggml_backend *, backend_dev_init, ggml_device *, const char *)                               \
    F(bool, backend_dev_offload_op, ggml_device *, const ggml_tensor *)                            \
    F(bool, backend_dev_supports_buft, ggml_device *, ggml_buffer_type *)                          \
    F(bool, backend_dev_supports_op, ggml_device *, const ggml_tensor *)                           \
    F(int, backend_dev_type, ggml_device *)                                                        \
    F(void, backend_free, ggml_backend *)                                                          \
    F(int, backend_graph_compute_async, ggml_backend *, ggml_graph *)                              \
    F(size_t, backend_reg_dev_count, ggml_registry *)                                              \
    F(nbl_any_function *, backend_reg_get_proc_address, ggml_registry *, const char *)             \
    F(const char *, backend_reg_name, ggml_registry *)                                             \
    F(void, backend_register, ggml_registry *)                                                     \
    F(void, backend_tensor_get, const ggml_tensor *, void *, size_t, size_t)                       \
    F(void, backend_tensor_memset, ggml_tensor *, uint8_t, size_t, size_t)                         \
    F(void, backend_tensor_set, ggml_tensor *, const void *, size_t, size_t)                       \
    F(void, build_forward_expand, ggml_graph *, ggml_tensor *)                                     \
    F(ggml_tensor *, custom_4d, ggml_context *, int, int64_t, int64_t, int64_t, int64_t,           \
      ggml_tensor **, int, ggml_custom_function *, int, void *)                                    \
    F(ggml_tensor *, flash_attn_ext, ggml_context *, ggml_tensor *, ggml_tensor *, ggml_tensor *,  \
      ggml_tensor *, float, float, float)                                                          \
    F(void, free, ggml_context *)                                                                  \
    F(int, graph_n_nodes, ggml_graph *)                                                            \
    F(ggml_tensor **, graph_nodes, ggml_graph *)                                                   \
    F(ggml_context *, init, ggml_arena)                                                            \
    F(bool, is_contiguous, const ggml_tensor *)                                                    \
    F(ggml_tensor *, mul_mat, ggml_context *, ggml_tensor *, ggml_tensor *)                        \
    F(size_t, nbytes, const ggml_tensor *)                                                         \
    F(ggml_graph *, new_graph_custom, ggml_context *, size_t, bool)                                \
    F(ggml_tensor *, new_tensor_3d, ggml_context *, int, int64_t, int64_t, int64_t)                \
    F(const char *, op_name, int)                                                                  \
    F(ggml_tensor *, set_name, ggml_tensor *, const char *)                                        \
    F(size_t, tensor_overhead, void)                                                               \
    F(const char *, type_name, int)                                                                \
    F(ggml_tensor *, view_1d, ggml_context *, ggml_tensor *, int64_t, size_t)

#define NBL_GGML_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct nbl_ggml_api {
    NBL_GGML_FUNCTIONS(NBL_GGML_MEMBER)
    ggml_device *cpu;
} nbl_ggml_api;

extern nbl_ggml_api nbl_ggml;

/* The first device of a type in the ggml that code at `caller` sees, or NULL. */
ggml_device *nbl_ggml_find_device(const void *caller, int type);

/* Fills `api` from the ggml that code at `caller` sees. Returns NULL, or what is wrong. */
const char *nbl_ggml_connect(const void *caller, nbl_ggml_api *api);

/* Memory for a context of a few tensors that have no data yet. */
typedef struct nbl_ggml_scratch {
    _Alignas(NBL_LINE) char memory[8192];
} nbl_ggml_scratch;

NBL_INLINE ggml_context *nbl_ggml_context(nbl_ggml_scratch *scratch)
{
    return nbl_ggml.init((ggml_arena){sizeof scratch->memory, scratch->memory, true});
}

/* Whether the node has no sources past its first `sources`, and no parameters but those whose bits
 * are set in `parameters`. A later ggml may give the others a meaning that we would miss. */
bool nbl_ggml_uses_only(const ggml_tensor *node, size_t sources, unsigned parameters);

/* Prints a line on stderr, the first time that this place in the code is reached. */
#define NBL_GGML_SAY_ONCE(message)                                                                 \
    do {                                                                                           \
        static atomic_bool said;                                                                   \
        if (!atomic_exchange(&said, true))                                                         \
            nbl_host_print("ggml", message);                                                       \
    } while (0)

#endif
