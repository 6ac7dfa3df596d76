/* The execution provider that ONNX Runtime loads. Unlike a library of custom operators, a provider
 * chooses its nodes, and can have their constants freed. */
#include "compat/onnxruntime/ort_layer.h"

#include "compat/host/host.h"
#include "system/memory.h"

#include <stdio.h>

#define NAME "NarrowblasExecutionProvider"
#define Q8_OPTION "ep.narrowblasexecutionprovider.q8"
#define ALL_OPTION "ep.narrowblasexecutionprovider.all"
#define SAVING_OPTION "ep.context_enable"

/* Release 1.24 has all the functions, but cannot load a model with layers in two subgraphs. */
enum { OLDEST_RELEASE = 25 };

/* One for each session. */
typedef struct provider {
    OrtEp ep;
    const OrtLogger *logger;
    OrtSessionOptions *options; /* our own copy */
    bool q8, warned;
    bool all;    /* also takes the products that ONNX Runtime would run faster */
    bool saving; /* a compiled model, which cannot hold our layers */
    nbl_ort_pool pool;
    nbl_ort_layer *offered; /* built, and not yet handed over */
} provider;

static OrtStatus *out_of_memory(void)
{
    return nbl_ort->CreateStatus(ORT_FAIL, nbl_status_message(NBL_ERR_MEMORY));
}

/* ---- Choosing nodes ---- */

static void drop_offers(provider *p)
{
    while (p->offered) {
        nbl_ort_layer *const layer = p->offered;
        p->offered = layer->next;
        nbl_ort_free(layer);
    }
}

static void warn_once(provider *p, const nbl_ort_match *match)
{
    if (p->warned)
        return;
    p->warned = true;
    char line[512];
    snprintf(line, sizeof line, "narrowblas leaves the product '%.200s' to ONNX Runtime: %s",
             nbl_ort_name(nbl_ort_output(match->nodes[0], 0)), match->refusal);
    nbl_ort_ok(nbl_ort->Logger_LogMessage(p->logger, ORT_LOGGING_LEVEL_WARNING, line, NBL_ORT_FILE,
                                          __LINE__, __func__));
}

/* A node cannot be given back once it is offered, so its layer is built first. */
static OrtStatus *offer(provider *p, const OrtNode *node, OrtEpGraphSupportInfo *to)
{
    nbl_ort_match match;
    nbl_ort_layer *layer = NULL;
    if (!nbl_ort_find(node, &match))
        return NULL;
    for (size_t role = 0; role < ORT_ROLES && !match.supplied; role++)
        match.supplied = nbl_ort_is_supplied(match.inputs[role], p->options);
    if (!p->all && nbl_ort_host_is_faster(&match, p->q8))
        return NULL;
    if (p->saving)
        match.refusal = "the session saves a compiled model";
    if (match.refusal || (match.refusal = nbl_ort_build(&match, p->q8, &layer))) {
        warn_once(p, &match);
        return NULL;
    }
    layer->next = p->offered;
    p->offered = layer;
    const OrtNodeFusionOptions options = {NBL_ORT_API_VERSION,
                                          .drop_constant_initializers = !match.supplied};
    return nbl_ort->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(to, match.nodes, match.count,
                                                                  &options);
}

static OrtStatus *get_capability(OrtEp *ep, const OrtGraph *graph, OrtEpGraphSupportInfo *to)
{
    provider *const p = (provider *)ep;
    drop_offers(p);
    size_t count;
    OrtStatus *failure = nbl_ort->Graph_GetNumNodes(graph, &count);
    if (failure)
        return failure;
    const OrtNode **const nodes = nbl_allocate(count * sizeof(void *));
    failure = nodes ? nbl_ort->Graph_GetNodes(graph, nodes, count) : out_of_memory();
    for (size_t i = 0; nodes && !failure && i < count; i++)
        failure = offer(p, nodes[i], to);
    nbl_free(nodes);
    return failure;
}

/* ---- Handing layers over. A layer never changes, so it needs no other state. ---- */

static OrtStatus *create_state(OrtNodeComputeInfo *info NBL_UNUSED,
                               OrtNodeComputeContext *context NBL_UNUSED, void **state)
{
    *state = NULL;
    return NULL;
}

static void release_state(OrtNodeComputeInfo *info NBL_UNUSED, void *state NBL_UNUSED) {}

static OrtStatus *compute(OrtNodeComputeInfo *info, void *state NBL_UNUSED,
                          OrtKernelContext *context)
{
    return nbl_ort_run_in_pool((const nbl_ort_layer *)info, context);
}

static OrtStatus *compile(OrtEp *ep, const OrtGraph **graphs NBL_UNUSED, const OrtNode **fused,
                          size_t count, OrtNodeComputeInfo **infos, OrtNode **contexts NBL_UNUSED)
{
    provider *const p = (provider *)ep;
    for (size_t i = 0; i < count; i++) {
        const char *const output = nbl_ort_name(nbl_ort_output(fused[i], 0));
        nbl_ort_layer **link = &p->offered;
        while (*link && strcmp((*link)->output_name, output) != 0)
            link = &(*link)->next;
        nbl_ort_layer *const layer = *link;
        if (!layer)
            return nbl_ort->CreateStatus(ORT_FAIL, "narrowblas was given a node it did not offer");
        *link = layer->next;
        for (size_t role = 0; role < ORT_ROLES; role++)
            for (size_t place = 0; layer->names[role] && place < NBL_ORT_MOST_INPUTS; place++)
                if (!strcmp(layer->names[role], nbl_ort_name(nbl_ort_input(fused[i], place))))
                    layer->places[role] = place;
        layer->info =
            (OrtNodeComputeInfo){NBL_ORT_API_VERSION, create_state, compute, release_state};
        layer->pool = &p->pool;
        infos[i] = &layer->info;
    }
    return NULL;
}

static void release_infos(OrtEp *ep NBL_UNUSED, OrtNodeComputeInfo **infos, size_t count)
{
    for (size_t i = 0; i < count; i++)
        nbl_ort_free((nbl_ort_layer *)infos[i]);
}

/* ---- The factory ---- */

static const char *provider_name(const OrtEp *ep NBL_UNUSED) { return NAME; }
static const char *name(const OrtEpFactory *f NBL_UNUSED) { return NAME; }
static const char *vendor(const OrtEpFactory *f NBL_UNUSED) { return "narrowblas"; }
static uint32_t vendor_id(const OrtEpFactory *f NBL_UNUSED) { return 0; }
static const char *version(const OrtEpFactory *f NBL_UNUSED) { return nbl_version(); }
static bool is_stream_aware(const OrtEpFactory *f NBL_UNUSED) { return false; }

static OrtStatus *no_transfer(OrtEpFactory *f NBL_UNUSED, OrtDataTransferImpl **transfer)
{
    *transfer = NULL;
    return NULL;
}

static OrtStatus *get_devices(OrtEpFactory *f, const OrtHardwareDevice *const *hardware,
                              size_t count, OrtEpDevice **devices, size_t room, size_t *found)
{
    *found = 0;
    for (size_t i = 0; i < count && room; i++)
        if (nbl_ort->HardwareDevice_Type(hardware[i]) == OrtHardwareDeviceType_CPU) {
            *found = 1;
            return nbl_ort->GetEpApi()->CreateEpDevice(f, hardware[i], NULL, NULL, devices);
        }
    return NULL;
}

/* An option of one character. It is '0' if it is not given, and 0 if it has another length. */
static char read_flag(const OrtSessionOptions *options, const char *key)
{
    int given;
    char text[] = "0";
    size_t size = sizeof text;
    if (nbl_ort_ok(nbl_ort->HasSessionConfigEntry(options, key, &given)) && given &&
        !nbl_ort_ok(nbl_ort->GetSessionConfigEntry(options, key, text, &size)))
        return 0;
    return *text;
}

static OrtStatus *create(OrtEpFactory *f NBL_UNUSED,
                         const OrtHardwareDevice *const *hardware NBL_UNUSED,
                         const OrtKeyValuePairs *const *metadata NBL_UNUSED,
                         size_t count NBL_UNUSED, const OrtSessionOptions *options,
                         const OrtLogger *logger, OrtEp **ep)
{
    const char q8 = read_flag(options, Q8_OPTION), all = read_flag(options, ALL_OPTION);
    if (q8 != '0' && q8 != '1')
        return nbl_ort->CreateStatus(ORT_INVALID_ARGUMENT, "narrowblas: q8 must be 0 or 1");
    if (all != '0' && all != '1')
        return nbl_ort->CreateStatus(ORT_INVALID_ARGUMENT, "narrowblas: all must be 0 or 1");
    provider *const p = nbl_allocate(sizeof *p);
    if (!p)
        return out_of_memory();
    *p = (provider){.ep = {.ort_version_supported = NBL_ORT_API_VERSION,
                           .GetName = provider_name,
                           .GetCapability = get_capability,
                           .Compile = compile,
                           .ReleaseNodeComputeInfos = release_infos},
                    .logger = logger,
                    .q8 = q8 == '1',
                    .all = all == '1',
                    .saving = read_flag(options, SAVING_OPTION) == '1',
                    .pool.size = 1};
    OrtStatus *const failure = nbl_ort->CloneSessionOptions(options, &p->options);
    if (failure)
        nbl_free(p);
    else
        *ep = &p->ep;
    return failure;
}

static void release(OrtEpFactory *f NBL_UNUSED, OrtEp *ep)
{
    provider *const p = (provider *)ep;
    drop_offers(p);
    nbl_ort->ReleaseSessionOptions(p->options);
    nbl_free(p);
}

OrtStatus *CreateEpFactories(const char *registered_name NBL_UNUSED, const OrtApiBase *base,
                             const OrtLogger *logger NBL_UNUSED, OrtEpFactory **factories,
                             size_t room, size_t *count)
{
    static OrtEpFactory factory = {.ort_version_supported = NBL_ORT_API_VERSION,
                                   .GetName = name,
                                   .GetVendor = vendor,
                                   .GetSupportedDevices = get_devices,
                                   .CreateEp = create,
                                   .ReleaseEp = release,
                                   .GetVendorId = vendor_id,
                                   .GetVersion = version,
                                   .CreateDataTransfer = no_transfer,
                                   .IsStreamAware = is_stream_aware};
    const OrtApi *const api = base->GetApi(OLDEST_RELEASE);
    if (!api)
        return base->GetApi(1)->CreateStatus(ORT_FAIL,
                                             "narrowblas needs ONNX Runtime 1.25 or later");
    nbl_ort = api;
    nbl_host_mend_settings();
    if ((*count = nbl_min(room, 1)))
        *factories = &factory;
    return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *factory NBL_UNUSED) { return NULL; }
