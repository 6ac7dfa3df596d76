#include "bench.h"

#include <stdlib.h>

const op *const op_lists[] = {int8_ops,   xnor_ops,   lut_ops, codebook_ops, blocks_ops,
                              sparse_ops, search_ops, moe_ops, NULL};

/* A table shows both the worst data and the usual, unless it was told which. */
static bool run_shape(const op *o, const settings *s, shape size)
{
    bool right = measure(o, s, size);
    if (taken_by(o, "data") && !s->data && !s->csv) {
        settings usual = *s;
        usual.data = "layer";
        usual.alone = true; /* f32 takes the same time on any data */
        right &= measure(o, &usual, size);
    }
    return right;
}

static bool run_own_shapes(const op *o, const settings *s, size_t most)
{
    bool right = true;
    for (size_t i = 0; i < most && o->shapes[i].m; i++)
        right &= run_shape(o, s, o->shapes[i]);
    return right;
}

int main(int argc, char **argv)
{
    const request r = parse_arguments(argc, argv);
    const size_t all = sizeof int8_ops->shapes / sizeof *int8_ops->shapes;
    /* An empty reorder meets a bad NBL_ISA or NBL_NUM_THREADS before anything is printed. */
    char header[64];
    must(nbl_reorder_s8(NBL_ROW_MAJOR, NBL_NO_TRANS, 0, 0, NULL, 0, header, sizeof header, NULL));
    if (r.settings.sweep) {
        run_sweep(&r.settings);
        return 0;
    }
    report_start(&r.settings);

    bool right = true;
    for (const op_run *each = r.runs; r.run_count && each < r.runs + r.run_count; each++) {
        for (size_t i = 0; i < r.shapes.count; i++)
            right &= run_shape(each->op, &each->settings, r.shapes.shapes[i]);
        if (!r.shapes.count)
            right &= run_own_shapes(each->op, &each->settings, all);
    }
    /* The tour: int8 at all its shapes, then one shape of each other family. */
    for (const op *const *list = op_lists; !r.run_count && *list; list++)
        right &= run_own_shapes(*list, &r.settings, list == op_lists ? all : 1);
    free(r.shapes.shapes);
    free(r.runs);
    return right ? 0 : 1;
}
