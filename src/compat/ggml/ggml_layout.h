/* All that the plug-in knows of ggml's private structures, which change every few months. */
#ifndef NBL_GGML_LAYOUT_H
#define NBL_GGML_LAYOUT_H

#include "compat/ggml/ggml_api.h"

/* The numbers of the operations. */
typedef struct nbl_ggml_op_numbers {
    int none, reshape, view, permute, transpose;
    int add_id, mul, mul_mat, mul_mat_id, get_rows, attention;
} nbl_ggml_op_numbers;

extern nbl_ggml_op_numbers nbl_ggml_ops;

/* The functions that we read from ggml's objects, or put into them. */
typedef enum nbl_ggml_slot {
    NBL_REGISTRY_NAME,
    NBL_REGISTRY_DEVICE_COUNT,
    NBL_REGISTRY_FIND,
    NBL_DEVICE_INIT,
    NBL_DEVICE_SUPPORTS_OP,
    NBL_DEVICE_SUPPORTS_TYPE,
    NBL_BACKEND_COMPUTE,
    NBL_BUFFER_TYPE_NAME,
    NBL_BUFFER_TYPE_ALLOCATE,
    NBL_BUFFER_TYPE_ALIGNMENT,
    NBL_BUFFER_TYPE_ROOM,
    NBL_BUFFER_BASE,
    NBL_BUFFER_SET,
    NBL_BUFFER_GET,
    NBL_BUFFER_FILL,
    NBL_BUFFER_CLEAR,
    NBL_BUFFER_FREE,
    NBL_GGML_SLOTS
} nbl_ggml_slot;

/* Finds what the rest of this header needs. False if anything is not as expected. */
bool nbl_ggml_find_layout(void);

nbl_any_function **nbl_ggml_slot_in(void *object, nbl_ggml_slot slot);
#define NBL_GGML_PUT(object, slot, function)                                                       \
    (*nbl_ggml_slot_in(object, slot) = (nbl_any_function *)(function))

/* Each of these fills in the fields of an object of ours that are not functions. */
ggml_registry *nbl_ggml_make_registry(ggml_object *object);
ggml_buffer_type *nbl_ggml_make_buffer_type(ggml_object *object);

/* The pointer that backend_buffer_init was given. */
void *nbl_ggml_buffer_context(ggml_buffer *buffer);

/* However a graph is run on the CPU, ggml shows each node to `extra`, the first of its extra buffer
 * types, before it computes it. This has a watcher see the node too, on any of ggml's threads. It
 * tries each way that it knows until one `works`, and otherwise leaves `extra` as it was. */
typedef void nbl_ggml_watcher(const ggml_tensor *node);
bool nbl_ggml_start_watching(ggml_buffer_type *extra, nbl_ggml_watcher *watcher,
                             bool (*works)(void));
void nbl_ggml_change_watcher(nbl_ggml_watcher *watcher);

#endif
