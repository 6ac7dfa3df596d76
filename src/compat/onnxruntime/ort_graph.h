/* Reads ONNX Runtime's nodes and tensors. A node or value may be NULL, and then has nothing. */
#ifndef NBL_ORT_GRAPH_H
#define NBL_ORT_GRAPH_H

#include "compat/onnxruntime/ort_api.h"

extern const OrtApi *nbl_ort;

/* Frees a status, and returns whether it was a success. */
bool nbl_ort_ok(OrtStatus *status);

typedef struct nbl_ort_tensor {
    nbl_type type; /* 0 if there is no tensor, or narrowblas lacks its type */
    size_t rank, count;
    const int64_t *shape;
    const void *data;
} nbl_ort_tensor;

nbl_ort_tensor nbl_ort_tensor_of(const OrtValue *value);

/* A value's contents in the model, if no input of a run can override them. */
nbl_ort_tensor nbl_ort_constant(const OrtValueInfo *value);

/* Whether the session's options may give a constant other contents, through AddInitializer. */
bool nbl_ort_is_supplied(const OrtValueInfo *value, const OrtSessionOptions *options);

/* What is known of a value before the graph runs. What is not known is SIZE_MAX. */
typedef struct nbl_ort_outline {
    nbl_type type;
    size_t rank, columns; /* a scalar has one column */
} nbl_ort_outline;

nbl_ort_outline nbl_ort_outline_of(const OrtValueInfo *value);
const char *nbl_ort_name(const OrtValueInfo *value);

enum { NBL_ORT_MOST_INPUTS = 8, NBL_ORT_MOST_RANK = 64 };

const OrtValueInfo *nbl_ort_input(const OrtNode *node, size_t index);
const OrtValueInfo *nbl_ort_output(const OrtNode *node, size_t index);

/* Whether a node is this operator, and no other provider has taken it. */
bool nbl_ort_is(const OrtNode *node, const char *domain, const char *type);

/* How often nodes and the graph's outputs use a value. */
size_t nbl_ort_uses(const OrtValueInfo *value);

/* The one node that needs this value, or NULL if there are more, or the graph returns it. */
const OrtNode *nbl_ort_only_reader(const OrtValueInfo *value);
const OrtNode *nbl_ort_writer(const OrtValueInfo *value);

#endif
