/* Finds layers in a graph. ONNX Runtime fuses only the nodes that no provider has taken, so the
 * fusions that it would have made around a product are made here:
 *
 *     DynamicQuantizeLinear -> MatMulInteger -> Cast -> Mul -> Add (a bias)
 *                |                                       ^
 *                +---------> Mul (by B's scale) ---------+
 */
#include "compat/onnxruntime/ort_layer.h"

#define MS "com.microsoft"

static const struct product {
    const char *domain, *type;
    int version;
    size_t count;
    nbl_ort_role roles[NBL_ORT_MOST_INPUTS];
} products[] = {
    /* clang-format off */
    {MS, "MatMulNBits", 1, 6, {ORT_A, ORT_B, ORT_B_SCALE, ORT_B_ZERO, ORT_G_IDX, ORT_BIAS}},
    {"", "MatMulInteger", 10, 4, {ORT_A, ORT_B, ORT_A_ZERO, ORT_B_ZERO}},
    {MS, "MatMulIntegerToFloat", 1, 7,
     {ORT_A, ORT_B, ORT_A_SCALE, ORT_B_SCALE, ORT_A_ZERO, ORT_B_ZERO, ORT_BIAS}},
    {MS, "DynamicQuantizeMatMul", 1, 5, {ORT_A, ORT_B, ORT_B_SCALE, ORT_B_ZERO, ORT_BIAS}}};
/* clang-format on */

/* Whether a value is certain to be one number, or a row of n. */
static bool is_row(const OrtValueInfo *value, size_t n)
{
    const nbl_ort_outline o = nbl_ort_outline_of(value);
    return o.rank <= 1 && (o.columns == 1 || (o.columns == n && n != SIZE_MAX));
}

/* Takes in the next node, if it is a `type` whose other input is a row. Returns that row. */
static const OrtValueInfo *absorb_row(nbl_ort_match *m, const char *type, size_t n)
{
    const OrtNode *const next = nbl_ort_only_reader(m->output);
    const OrtValueInfo *const row = nbl_ort_input(next, nbl_ort_input(next, 0) == m->output);
    /* Where both inputs are rows, another layer might claim the node too. */
    if (!nbl_ort_is(next, "", type) || !is_row(row, n) || nbl_ort_outline_of(m->output).rank <= 1)
        return NULL;
    m->nodes[m->count++] = next;
    m->output = nbl_ort_output(next, 0);
    return row;
}

static void absorb_scales(nbl_ort_match *m, size_t n)
{
    nbl_ort_match scaled = *m;
    const OrtNode *const cast = scaled.nodes[scaled.count++] = nbl_ort_only_reader(m->output);
    scaled.output = nbl_ort_output(cast, 0);
    if (!nbl_ort_is(cast, "", "Cast") || nbl_ort_outline_of(scaled.output).type != NBL_F32)
        return;
    const OrtValueInfo *const scale = scaled.inputs[ORT_B_SCALE] = absorb_row(&scaled, "Mul", n);
    if (!scale)
        return;
    *m = scaled;
    const OrtNode *const both = nbl_ort_writer(scale);
    const size_t side = !nbl_ort_writer(nbl_ort_input(both, 0)); /* A's scale is computed */
    const OrtValueInfo *const a = nbl_ort_input(both, side), *const b = nbl_ort_input(both, !side);
    if (nbl_ort_is(both, "", "Mul") && nbl_ort_only_reader(scale) && is_row(a, 1) && is_row(b, n)) {
        m->nodes[m->count++] = both;
        m->inputs[ORT_A_SCALE] = a;
        m->inputs[ORT_B_SCALE] = b;
    }
}

/* The layer then takes floats, as DynamicQuantizeMatMul does. */
static void absorb_quantiser(nbl_ort_match *m)
{
    static const nbl_ort_role outputs[] = {ORT_A, ORT_A_SCALE, ORT_A_ZERO};
    const OrtNode *const quantiser = nbl_ort_writer(m->inputs[ORT_A]);
    if (!nbl_ort_is(quantiser, "", "DynamicQuantizeLinear"))
        return;
    for (size_t i = 0; i < NBL_COUNT(outputs); i++) {
        const OrtValueInfo *const output = nbl_ort_output(quantiser, i);
        if (output != m->inputs[outputs[i]] || !nbl_ort_only_reader(output))
            return;
    }
    m->nodes[m->count++] = quantiser;
    m->inputs[ORT_A] = nbl_ort_input(quantiser, 0);
    m->inputs[ORT_A_SCALE] = m->inputs[ORT_A_ZERO] = NULL;
}

bool nbl_ort_find(const OrtNode *node, nbl_ort_match *m)
{
    const struct product *p = products;
    while (!nbl_ort_is(node, p->domain, p->type))
        if (++p == products + NBL_COUNT(products))
            return false;
    *m = (nbl_ort_match){
        .nodes = {node}, .count = 1, .output = nbl_ort_output(node, 0), .nbits = p == products};
    for (size_t i = 0; i < p->count; i++)
        m->inputs[p->roles[i]] = nbl_ort_input(node, i);

    const nbl_ort_outline b = nbl_ort_outline_of(m->inputs[ORT_B]);
    const nbl_ort_tensor codes = nbl_ort_constant(m->nbits ? m->inputs[ORT_B] : NULL);
    const size_t n = codes.rank ? (size_t)codes.shape[0] : b.columns;
    const OrtValueInfo *const *const in = m->inputs;
    int version;
    if (!nbl_ort_ok(nbl_ort->Node_GetSinceVersion(node, &version)) || version != p->version ||
        !in[ORT_A] || nbl_ort_input(node, p->count)) {
        m->refusal = "the operator is of a newer version";
    } else if ((in[ORT_A_SCALE] && !is_row(in[ORT_A_SCALE], 1)) ||
               (in[ORT_B_SCALE] && !m->nbits && !is_row(in[ORT_B_SCALE], n))) {
        m->refusal = "a scale is not known to be one number, or one for each column of B";
    } else if (b.rank >= 2 && b.rank != SIZE_MAX) {
        if (!in[ORT_B_SCALE])
            absorb_scales(m, n);
        if (in[ORT_B_SCALE] && !in[ORT_BIAS])
            m->inputs[ORT_BIAS] = absorb_row(m, "Add", n);
        if (!m->nbits)
            absorb_quantiser(m);
    }
    return nbl_ort_uses(m->output) > 0; /* otherwise the fused node would have no output */
}
