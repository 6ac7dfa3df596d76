/* Nearly every public function of a ggml object only calls one slot of that object's table. So we
 * hand it a fake whose slots are numbered stubs, and see which stub runs, and with what arguments.
 */
#include "compat/ggml/ggml_layout.h"

#include <stdatomic.h>

nbl_ggml_op_numbers nbl_ggml_ops;

/* Positions in an object, in words. */
static size_t slots[NBL_GGML_SLOTS], device_of_type, context_of_buffer;

/* ---- The stubs ---- */

enum { MOST_ARGUMENTS = 5 };

static struct {
    size_t count, slot;
    uintptr_t arguments[MOST_ARGUMENTS];
} calls;

/* The result must pass for a pointer, and for a size. */
static void *note_call(size_t slot, const uintptr_t *arguments)
{
    calls.count++;
    calls.slot = slot;
    memcpy(calls.arguments, arguments, sizeof calls.arguments);
    return &calls;
}

/* clang-format off */
#define EACH_SLOT(F)                                                                               \
    F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7) F(8) F(9) F(10) F(11) F(12) F(13) F(14) F(15) F(16)    \
    F(17) F(18) F(19) F(20) F(21) F(22) F(23) F(24) F(25) F(26) F(27) F(28) F(29) F(30) F(31)
/* clang-format on */
#define DEFINE_STUB(i)                                                                             \
    static void *stub_##i(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e)         \
    {                                                                                              \
        return note_call(i, (uintptr_t[]){a, b, c, d, e});                                         \
    }
#define NAME_STUB(i) (nbl_any_function *)stub_##i,

EACH_SLOT(DEFINE_STUB)
static ggml_object stubs = {{EACH_SLOT(NAME_STUB)}};

/* Records `slot` if just one stub has run since the last look, with the arguments expected, which
 * end at a zero. An argument of one byte may have anything above it in its register. */
static bool found(nbl_ggml_slot slot, const uintptr_t *expected)
{
    bool right = calls.count == 1;
    for (size_t i = 0; i < MOST_ARGUMENTS && expected[i]; i++)
        right &= expected[i] == (expected[i] > 255 ? calls.arguments[i] : calls.arguments[i] & 255);
    slots[slot] = calls.slot;
    calls.count = 0;
    return right;
}

#define WORD(pointer) ((uintptr_t)(pointer))
#define FIND(slot, call, ...)                                                                      \
    (nbl_ggml.backend_##call, found(slot, (uintptr_t[MOST_ARGUMENTS]){__VA_ARGS__}))

/* Which word of an object holds `value`. */
static bool find_word(const void *object, const void *value, size_t *word)
{
    for (*word = 0; *word < NBL_COUNT(stubs.slots); ++*word)
        if (((const void *const *)object)[*word] == value)
            return true;
    return false;
}

/* ---- The objects ---- */

static bool find_device_slots(ggml_tensor *t)
{
    void *const fake = &stubs, *const other = t;
    const uintptr_t self = WORD(fake);
    return FIND(NBL_REGISTRY_NAME, reg_name(fake), self) &&
           slots[NBL_REGISTRY_NAME] == 1 && /* after the version */
           FIND(NBL_REGISTRY_DEVICE_COUNT, reg_dev_count(fake), self) &&
           FIND(NBL_REGISTRY_FIND, reg_get_proc_address(fake, t->name), self, WORD(t->name)) &&
           FIND(NBL_DEVICE_INIT, dev_init(fake, t->name), self, WORD(t->name)) &&
           FIND(NBL_DEVICE_SUPPORTS_OP, dev_supports_op(fake, t), self, WORD(t)) &&
           FIND(NBL_DEVICE_SUPPORTS_TYPE, dev_supports_buft(fake, other), self, WORD(other)) &&
           FIND(NBL_BACKEND_COMPUTE, graph_compute_async(fake, other), self, WORD(other));
}

static bool find_buffer_type_slots(const ggml_tensor *t)
{
    void *const fake = &stubs;
    const uintptr_t self = WORD(fake);
    return FIND(NBL_BUFFER_TYPE_NAME, buft_name(fake), self) &&
           FIND(NBL_BUFFER_TYPE_ALLOCATE, buft_alloc_buffer(fake, 4096), self, 4096) &&
           FIND(NBL_BUFFER_TYPE_ALIGNMENT, buft_get_alignment(fake), self) &&
           FIND(NBL_BUFFER_TYPE_ROOM, buft_get_alloc_size(fake, t), self, WORD(t)) &&
           find_word(fake, nbl_ggml.backend_buft_get_device(fake), &device_of_type);
}

/* A buffer's table is passed by value. Ours is longer than ggml's, which takes its beginning. */
static bool find_buffer_slots(ggml_tensor *t)
{
    enum { SIZE = 4096, BYTE = 7, OFFSET = 300, LENGTH = 400 };
    void *const type = &stubs, *const data = t->name;
    ggml_buffer *const b = nbl_ggml.backend_buffer_init(type, stubs, data, SIZE);
    const uintptr_t self = WORD(b);
    t->buffer = b;
    t->data = data;
    const bool most = nbl_ggml.backend_buffer_get_type(b) == type &&
                      nbl_ggml.backend_buffer_get_size(b) == SIZE &&
                      find_word(b, data, &context_of_buffer) &&
                      FIND(NBL_BUFFER_BASE, buffer_get_base(b), self) &&
                      FIND(NBL_BUFFER_CLEAR, buffer_clear(b, BYTE), self, BYTE) &&
                      FIND(NBL_BUFFER_SET, tensor_set(t, data, OFFSET, LENGTH), self, WORD(t),
                           WORD(data), OFFSET, LENGTH) &&
                      FIND(NBL_BUFFER_GET, tensor_get(t, data, OFFSET, LENGTH), self, WORD(t),
                           WORD(data), OFFSET, LENGTH) &&
                      FIND(NBL_BUFFER_FILL, tensor_memset(t, BYTE, OFFSET, LENGTH), self, WORD(t),
                           BYTE, OFFSET, LENGTH);
    return FIND(NBL_BUFFER_FREE, buffer_free(b), self) && most;
}

/* ---- Tensors and operations ---- */

static bool has_our_fields(ggml_context *context, ggml_tensor *t)
{
    enum { OBJECT_HEADER = 32 };
    if (nbl_ggml.tensor_overhead() != OBJECT_HEADER + sizeof *t || t->type != GGML_F16 ||
        t->ne[0] != 32 || t->ne[2] != 5 || t->nb[0] != 2 || t->nb[3] != nbl_ggml.nbytes(t))
        return false;
    t->data = t;
    const ggml_tensor *const view = nbl_ggml.set_name(nbl_ggml.view_1d(context, t, 1, 6), "view");
    return view->src[0] == t && view->view_src == t && view->view_offs == 6 &&
           view->op_params[0] == 6 && view->data == (char *)t + 6 &&
           strcmp(view->name, "view") == 0;
}

/* ggml_op_name does not check its argument, but all that we need come before a custom one. */
static bool find_op(const char *name, int custom, int *number)
{
    for (*number = 0; *number < custom; ++*number)
        if (strcmp(nbl_ggml.op_name(*number), name) == 0)
            return true;
    return false;
}

static bool find_ops(ggml_context *context, ggml_tensor *t)
{
    nbl_ggml_op_numbers *const ops = &nbl_ggml_ops;
    const int end = nbl_ggml.custom_4d(context, GGML_F32, 1, 1, 1, 1, NULL, 0, NULL, 1, NULL)->op;
    return find_op("NONE", end, &ops->none) && find_op("RESHAPE", end, &ops->reshape) &&
           find_op("VIEW", end, &ops->view) && find_op("PERMUTE", end, &ops->permute) &&
           find_op("TRANSPOSE", end, &ops->transpose) && find_op("ADD_ID", end, &ops->add_id) &&
           find_op("MUL", end, &ops->mul) && find_op("MUL_MAT", end, &ops->mul_mat) &&
           find_op("MUL_MAT_ID", end, &ops->mul_mat_id) &&
           find_op("GET_ROWS", end, &ops->get_rows) &&
           find_op("FLASH_ATTN_EXT", end, &ops->attention) && t->op == ops->none &&
           nbl_ggml.mul_mat(context, t, t)->op == ops->mul_mat;
}

bool nbl_ggml_find_layout(void)
{
    nbl_ggml_scratch scratch;
    ggml_context *const context = nbl_ggml_context(&scratch);
    ggml_tensor *const t = nbl_ggml.new_tensor_3d(context, GGML_F16, 32, 3, 5);
    const bool known = has_our_fields(context, t) && find_ops(context, t) && find_device_slots(t) &&
                       find_buffer_type_slots(t) && find_buffer_slots(t);
    nbl_ggml.free(context);
    return known;
}

/* ---- Using what was found ---- */

nbl_any_function **nbl_ggml_slot_in(void *object, nbl_ggml_slot slot)
{
    return (nbl_any_function **)object + slots[slot];
}

/* A registry starts with the version of the interface, which ggml compares with its own. */
ggml_registry *nbl_ggml_make_registry(ggml_object *object)
{
    return memcpy(object, nbl_ggml.backend_dev_backend_reg(nbl_ggml.cpu), sizeof(int));
}

ggml_buffer_type *nbl_ggml_make_buffer_type(ggml_object *object)
{
    memcpy(&object->slots[device_of_type], &nbl_ggml.cpu, sizeof(void *));
    return (ggml_buffer_type *)object;
}

void *nbl_ggml_buffer_context(ggml_buffer *buffer) { return ((void **)buffer)[context_of_buffer]; }

/* After its device, an extra buffer type points to a C++ object, which starts with a pointer to its
 * virtual functions: destructors, supports_op and get_tensor_traits. The last is shown every node.
 * No public function calls it alone, so only running a graph can confirm which it is. */
enum { WORDS_BEFORE_VIRTUALS = 2, MOST_VIRTUALS = 8 };
typedef void *virtual_function(void *object, const void *first, const void *second);

static virtual_function *_Atomic their_traits;
static nbl_ggml_watcher *_Atomic node_watcher;

/* The last argument is passed on in case this stands for the wrong function. */
static void *get_tensor_traits(void *object, const void *node, const void *other)
{
    nbl_ggml_watcher *const watcher = node_watcher;
    virtual_function *const theirs = their_traits;
    watcher(node);
    return theirs(object, node, other);
}

bool nbl_ggml_start_watching(ggml_buffer_type *extra, nbl_ggml_watcher *watcher,
                             bool (*works)(void))
{
    static virtual_function *copy[WORDS_BEFORE_VIRTUALS + MOST_VIRTUALS];
    virtual_function **const ours = copy + WORDS_BEFORE_VIRTUALS;
    virtual_function **_Atomic *const virtuals = ((void **)extra)[device_of_type + 1];
    if (!virtuals)
        return false;
    virtual_function **const their_virtuals = *virtuals;
    node_watcher = watcher;
    /* Microsoft's compiler makes one destructor, and the others make two. */
    for (size_t traits = 3; traits >= 2; traits--) {
        memcpy(copy, their_virtuals - WORDS_BEFORE_VIRTUALS, sizeof copy);
        their_traits = ours[traits];
        ours[traits] = get_tensor_traits;
        *virtuals = ours;
        if (works())
            return true;
        *virtuals = their_virtuals;
    }
    return false;
}

void nbl_ggml_change_watcher(nbl_ggml_watcher *watcher) { node_watcher = watcher; }
