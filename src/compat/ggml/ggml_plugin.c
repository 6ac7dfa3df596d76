/* A device of its own would cut every graph at every product, and each cut costs a copy and a
 * restart of the threads. So the plug-in has no device. It joins ggml's CPU device as an "extra
 * buffer type", as ggml's own repacking does, by wrapping the calls below in the CPU's tables.
 */
#include "compat/ggml/ggml_plugin.h"

#include "compat/ggml/ggml_graph.h"
#include "compat/ggml/ggml_layout.h"
#include "compat/ggml/ggml_placement.h"
#include "compat/ggml/ggml_proof.h"
#include "compat/ggml/ggml_weights.h"
#include "system/thread.h"

/* ---- The CPU's calls ---- */

static struct {
    bool (*supports_op)(ggml_device *, const ggml_tensor *);
    bool (*supports_type)(ggml_device *, ggml_buffer_type *);
    ggml_backend *(*init)(ggml_device *, const char *);
    nbl_any_function *(*find)(ggml_registry *, const char *);
} stock;

static ggml_buffer_type *extra_types[16];

/* To choose a place for weights, a loader puts them in an empty buffer and asks about a typical
 * node. Once they are placed, a graph can do anything with them. */
static bool supports_op(ggml_device *device, const ggml_tensor *node)
{
    for (size_t i = 0; i < GGML_SOURCES; i++) {
        const ggml_tensor *const x = node->src[i];
        if (nbl_ggml_is_ours(x) && x->buffer && nbl_ggml.backend_buffer_get_size(x->buffer) == 0 &&
            nbl_ggml.backend_buffer_get_usage(x->buffer) != GGML_HOLDS_WEIGHTS)
            return nbl_ggml_wants_weights(node);
    }
    return stock.supports_op(device, node);
}

static bool supports_type(ggml_device *device, ggml_buffer_type *type)
{
    return type == nbl_ggml_buffer_type || stock.supports_type(device, type);
}

static int compute(ggml_backend *backend, ggml_graph *graph)
{
    size_t threads = 0;
    const int status = nbl_ggml_compute_graph(backend, graph, &threads);
    if (threads)
        nbl_host_announce("ggml", threads, "ggml's");
    return status;
}

static ggml_backend *init(ggml_device *device, const char *parameters)
{
    ggml_backend *const backend = stock.init(device, parameters);
    if (backend)
        NBL_GGML_PUT(backend, NBL_BACKEND_COMPUTE, compute);
    return backend;
}

static ggml_buffer_type **get_extra_types(ggml_device *device NBL_UNUSED)
{
    nbl_ggml_begin_placing();
    return extra_types;
}

static nbl_any_function *find_in_cpu(ggml_registry *registry, const char *name)
{
    return strcmp(name, GGML_EXTRA_TYPES) == 0 ? (nbl_any_function *)get_extra_types
                                               : stock.find(registry, name);
}

static void wrap(void *object, nbl_ggml_slot slot, nbl_any_function *ours, void *theirs)
{
    nbl_any_function **const place = nbl_ggml_slot_in(object, slot);
    memcpy(theirs, place, sizeof *place);
    atomic_thread_fence(memory_order_release); /* another thread may call it at once */
    *place = ours;
}

/* Returns NULL, or why it has left ggml as it was. */
static const char *join_cpu(void)
{
    if (!nbl_ggml_find_layout())
        return "this ggml's private structures are not of a kind that it knows";
    ggml_device *const cpu = nbl_ggml.cpu;
    ggml_registry *const registry = nbl_ggml.backend_dev_backend_reg(cpu);
    nbl_any_function *const list =
        nbl_ggml.backend_reg_get_proc_address(registry, GGML_EXTRA_TYPES);
    ggml_buffer_type *const *const others = list ? ((ggml_extra_types_function *)list)(cpu) : NULL;
    if (!others || !others[0])
        return "this ggml was built without GGML_CPU_REPACK";
    if (strcmp(nbl_ggml.backend_buft_name(others[0]), NBL_GGML_NAME) == 0)
        return "another copy of it is in use";
    nbl_host_mend_settings();
    nbl_ggml_define_buffer_type();
    if (!nbl_ggml_prove_layout(others[0]))
        return "a trial in this ggml did not give the right result";

    /* ggml may unload us, but goes on calling what follows. On Windows a lookup prevents that. */
    nbl_host_function(extra_types, "ggml_backend_init");
    extra_types[0] = nbl_ggml_buffer_type;
    for (size_t i = 0; others[i] && i + 2 < NBL_COUNT(extra_types); i++)
        extra_types[i + 1] = others[i];
    nbl_ggml_change_watcher(nbl_ggml_leave_node);
    wrap(cpu, NBL_DEVICE_SUPPORTS_OP, (nbl_any_function *)supports_op, &stock.supports_op);
    wrap(cpu, NBL_DEVICE_SUPPORTS_TYPE, (nbl_any_function *)supports_type, &stock.supports_type);
    wrap(cpu, NBL_DEVICE_INIT, (nbl_any_function *)init, &stock.init);
    wrap(registry, NBL_REGISTRY_FIND, (nbl_any_function *)find_in_cpu, &stock.find);
    return NULL;
}

/* ---- Our own entry in ggml's list of backends ---- */

static const char *name_of(ggml_registry *registry NBL_UNUSED) { return NBL_GGML_NAME; }

static size_t count_devices(ggml_registry *registry NBL_UNUSED) { return 0; }

/* llama.cpp prints these names and values in its "system_info" line. */
static const char **get_features(ggml_registry *registry NBL_UNUSED)
{
    static const char *features[4] = {"ISA"};
    features[1] = nbl_get_isa();
    return features;
}

static nbl_any_function *find_in_ours(ggml_registry *registry NBL_UNUSED, const char *name)
{
    return strcmp(name, "ggml_backend_get_features") == 0 ? (nbl_any_function *)get_features : NULL;
}

static ggml_registry *make_registry(void)
{
    static ggml_object registry;
    NBL_GGML_PUT(&registry, NBL_REGISTRY_NAME, name_of);
    NBL_GGML_PUT(&registry, NBL_REGISTRY_DEVICE_COUNT, count_devices);
    NBL_GGML_PUT(&registry, NBL_REGISTRY_FIND, find_in_ours);
    return nbl_ggml_make_registry(&registry);
}

/* ---- Joining ---- */

ggml_registry *nbl_ggml_join(const void *caller)
{
    static nbl_mutex lock;
    static ggml_registry *registry;
    static const char *said;

    nbl_ggml_api api;
    const char *refusal = nbl_ggml_connect(caller, &api);
    nbl_lock(&lock);
    if (!refusal && !nbl_ggml.cpu) {
        nbl_ggml = api;
        refusal = join_cpu();
        registry = refusal ? NULL : make_registry();
    } else if (!refusal && api.cpu != nbl_ggml.cpu) {
        refusal = "it can serve only one ggml in a process";
    }
    if (refusal && refusal != said)
        nbl_host_print("not loading the ggml plug-in", said = refusal);
    nbl_unlock(&lock);
    return refusal ? NULL : registry;
}

ggml_registry *ggml_backend_init(void) { return nbl_ggml_join(NBL_CALLER); }
