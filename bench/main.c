#include "bench.h"

#include <stdlib.h>

const op *const op_lists[] = {int8_ops,   xnor_ops,   lut_ops, codebook_ops,  blocks_ops,
                              sparse_ops, search_ops, moe_ops, attention_ops, NULL};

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

enum { MOST_SHAPES = sizeof int8_ops->shapes / sizeof *int8_ops->shapes };

static bool run_own_shapes(const op *o, const settings *s)
{
    bool right = true;
    for (size_t i = 0; i < MOST_SHAPES && o->shapes[i].m; i++)
        right &= run_shape(o, s, o->shapes[i]);
    return right;
}

/* int8 at all its shapes, then each other family at one row, where its limit is known. */
static bool run_tour(const settings *s)
{
    bool right = run_own_shapes(int8_ops, s);
    for (const op *const *list = op_lists + 1; *list; list++)
        for (size_t i = 0; i < MOST_SHAPES; i++)
            if ((*list)->shapes[i].m == 1)
                right &= run_shape(*list, s, (*list)->shapes[i]);
    return right;
}

int main(int argc, char **argv)
{
    const request r = parse_arguments(argc, argv);
    /* An empty reorder meets a bad NBL_ISA or NBL_NUM_THREADS before anything is printed. */
    char header[64];
    must(nbl_reorder_s8(NBL_ROW_MAJOR, NBL_NO_TRANS, 0, 0, NULL, 0, header, sizeof header, NULL));
    report_start(&r.settings);

    bool right = true;
    for (const op_run *each = r.runs; r.run_count && each < r.runs + r.run_count; each++) {
        for (size_t i = 0; i < r.shapes.count; i++)
            right &= run_shape(each->op, &each->settings, r.shapes.shapes[i]);
        if (!r.shapes.count)
            right &= run_own_shapes(each->op, &each->settings);
    }
    if (!r.run_count)
        right = run_tour(&r.settings);
    if (!r.settings.csv)
        report_summary();
    free(r.shapes.shapes);
    free(r.runs);
    return right ? 0 : 1;
}
