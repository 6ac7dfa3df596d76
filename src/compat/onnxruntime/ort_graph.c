#include "compat/onnxruntime/ort_graph.h"

const OrtApi *nbl_ort;

bool nbl_ort_ok(OrtStatus *status)
{
    if (status)
        nbl_ort->ReleaseStatus(status);
    return !status;
}

static nbl_type type_of(unsigned element)
{
    static const nbl_type types[] = {[ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT] = NBL_F32,
                                     [ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8] = NBL_U8,
                                     [ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8] = NBL_S8,
                                     [ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32] = NBL_S32,
                                     [ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16] = NBL_F16,
                                     [ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16] = NBL_BF16};
    return element < NBL_COUNT(types) ? types[element] : 0;
}

nbl_ort_tensor nbl_ort_tensor_of(const OrtValue *value)
{
    nbl_ort_tensor t = {.count = 1};
    unsigned element;
    if (!value || !nbl_ort_ok(nbl_ort->GetTensorData(value, &t.data)) ||
        !nbl_ort_ok(
            nbl_ort->GetTensorElementTypeAndShapeDataReference(value, &element, &t.shape, &t.rank)))
        return (nbl_ort_tensor){0};
    t.type = type_of(element);
    for (size_t i = 0; i < t.rank; i++)
        t.count *= (size_t)t.shape[i];
    return t;
}

nbl_ort_tensor nbl_ort_constant(const OrtValueInfo *value)
{
    bool constant;
    const OrtValue *contents = NULL;
    if (value && nbl_ort_ok(nbl_ort->ValueInfo_IsConstantInitializer(value, &constant)) && constant)
        nbl_ort_ok(nbl_ort->ValueInfo_GetInitializerValue(value, &contents));
    return nbl_ort_tensor_of(contents);
}

/* No function lists what was supplied, but AddInitializer refuses a name that it already has. So
 * the name is added to a copy of the options, and then again to prove that it would be refused. */
bool nbl_ort_is_supplied(const OrtValueInfo *value, const OrtSessionOptions *options)
{
    if (!nbl_ort_constant(value).type)
        return false;
    const char *const name = nbl_ort_name(value);
    OrtSessionOptions *copy = NULL;
    OrtMemoryInfo *memory = NULL;
    OrtValue *tensor = NULL;
    uint8_t byte = 0;
    const bool is_new =
        nbl_ort_ok(nbl_ort->CloneSessionOptions(options, &copy)) &&
        nbl_ort_ok(nbl_ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory)) &&
        nbl_ort_ok(nbl_ort->CreateTensorWithDataAsOrtValue(
            memory, &byte, 1, NULL, 0, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, &tensor)) &&
        nbl_ort_ok(nbl_ort->AddInitializer(copy, name, tensor)) &&
        !nbl_ort_ok(nbl_ort->AddInitializer(copy, name, tensor));
    nbl_ort->ReleaseSessionOptions(copy);
    nbl_ort->ReleaseValue(tensor);
    nbl_ort->ReleaseMemoryInfo(memory);
    return !is_new;
}

nbl_ort_outline nbl_ort_outline_of(const OrtValueInfo *value)
{
    const OrtTypeInfo *kind;
    const OrtTensorTypeAndShapeInfo *tensor;
    unsigned element;
    if (!value || !nbl_ort_ok(nbl_ort->GetValueInfoTypeInfo(value, &kind)) ||
        !nbl_ort_ok(nbl_ort->CastTypeInfoToTensorInfo(kind, &tensor)) || !tensor ||
        !nbl_ort_ok(nbl_ort->GetTensorElementType(tensor, &element)))
        return (nbl_ort_outline){0, SIZE_MAX, SIZE_MAX};
    size_t rank;
    int64_t shape[NBL_ORT_MOST_RANK];
    if (!nbl_ort->TensorTypeAndShape_HasShape(tensor) ||
        !nbl_ort_ok(nbl_ort->GetDimensionsCount(tensor, &rank)) || rank > NBL_COUNT(shape) ||
        !nbl_ort_ok(nbl_ort->GetDimensions(tensor, shape, rank)))
        return (nbl_ort_outline){type_of(element), SIZE_MAX, SIZE_MAX};
    /* An unknown length is -1. */
    return (nbl_ort_outline){type_of(element), rank, rank ? (size_t)shape[rank - 1] : 1};
}

const char *nbl_ort_name(const OrtValueInfo *value)
{
    const char *name;
    return value && nbl_ort_ok(nbl_ort->GetValueInfoName(value, &name)) ? name : "";
}

const OrtValueInfo *nbl_ort_input(const OrtNode *node, size_t index)
{
    const OrtValueInfo *all[NBL_ORT_MOST_INPUTS] = {0};
    return node && nbl_ort_ok(nbl_ort->Node_GetInputs(node, all, NBL_COUNT(all))) ? all[index]
                                                                                  : NULL;
}

const OrtValueInfo *nbl_ort_output(const OrtNode *node, size_t index)
{
    const OrtValueInfo *all[NBL_ORT_MOST_INPUTS] = {0};
    return node && nbl_ort_ok(nbl_ort->Node_GetOutputs(node, all, NBL_COUNT(all))) ? all[index]
                                                                                   : NULL;
}

bool nbl_ort_is(const OrtNode *node, const char *domain, const char *type)
{
    const char *text;
    return node && nbl_ort_ok(nbl_ort->Node_GetOperatorType(node, &text)) && !strcmp(text, type) &&
           nbl_ort_ok(nbl_ort->Node_GetDomain(node, &text)) && !strcmp(text, domain) &&
           nbl_ort_ok(nbl_ort->Node_GetEpName(node, &text)) && (!text || !*text);
}

size_t nbl_ort_uses(const OrtValueInfo *value)
{
    bool returned = false;
    size_t count = 0;
    if (value && nbl_ort_ok(nbl_ort->ValueInfo_IsGraphOutput(value, &returned)))
        nbl_ort_ok(nbl_ort->ValueInfo_GetValueNumConsumers(value, &count));
    return count + returned;
}

const OrtNode *nbl_ort_only_reader(const OrtValueInfo *value)
{
    const OrtNode *reader = NULL;
    if (nbl_ort_uses(value) == 1)
        nbl_ort_ok(nbl_ort->ValueInfo_GetValueConsumers(value, &reader, &(int64_t){0}, 1));
    return reader;
}

const OrtNode *nbl_ort_writer(const OrtValueInfo *value)
{
    const OrtNode *writer = NULL;
    if (value)
        nbl_ort_ok(nbl_ort->ValueInfo_GetValueProducer(value, &writer, NULL));
    return writer;
}
