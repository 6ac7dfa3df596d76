/* The table and the CSV. */
#include "bench.h"
#include "blas.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void print_cpu(void)
{
    char line[256];
    const char *name = "unnamed\n";
    FILE *const info = fopen("/proc/cpuinfo", "r");
    while (info && fgets(line, sizeof line, info))
        if (strncmp(line, "model name", 10) == 0 && strstr(line, ": ")) {
            name = strstr(line, ": ") + 2;
            break;
        }
    printf("CPU: %s", name);
    if (info)
        fclose(info);
}

void report_start(const settings *s)
{
    for (size_t i = 0; i < BLAS_PEERS && !s->alone; i++)
        if (!blas_peer(i)->handle)
            fprintf(stderr, "%s is not installed, so its rows are missing.\n", blas_peer(i)->name);
    if (s->csv) {
        puts("op,impl,kernel,m,n,k,threads,seconds,gops,gb_per_s,verified,wrong_outputs,cold,limit,"
             "share_of_limit,data");
        return;
    }
    print_cpu();
    printf("narrowblas %s, up to %s, %zu thread%s, %s weights\n", nbl_version(), nbl_get_isa(),
           s->threads, s->threads == 1 ? "" : "s", s->cold ? "cold" : "warm");
    puts("int8 data: random is full-range, the worst case; layer imitates a quantised layer\n");
    printf("%-11s %-15s %-6s %-10s %-10s %10s %7s %7s  %s\n", "op", "m x n x k", "data", "library",
           "kernel", "time", "GB/s", "TOPS", "share of limit");
}

void report_progress(const op *o, shape size, const char *stage)
{
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "\r\033[K%s %zux%zux%zu: %s", o->name, size.m, size.n, size.k, stage);
}

void clear_progress(void)
{
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

static double per_second(double amount, const row *r)
{
    return r->seconds > 0 ? amount / r->seconds : 0;
}

static void print_csv(const op *o, const settings *s, const trial *t, const row *r)
{
    printf("%s,%s,%s,%zu,%zu,%zu,%zu,%.4e,%.2f,%.2f,%s,%zu,%s,", o->name, r->impl, r->kernel,
           t->shape.m, t->shape.n, t->shape.k, r->threads ? r->threads : s->threads, r->seconds,
           per_second(1e-9 * t->operations, r), per_second(1e-9 * r->bytes, r),
           r->wrong ? "no" : "yes", r->wrong, s->cold ? "yes" : "no");
    if (r->limit)
        printf("%s,%.3f", r->limit, r->share);
    else
        putchar(',');
    printf(",%s\n", t->data ? t->data : "");
}

static void print_line(const char *name, const char *size, const trial *t, const row *r)
{
    const bool milli = r->seconds >= 1e-3, micro = r->seconds >= 1e-6;
    printf("%-11s %-15s %-6s %-10s %-10s %7.2f %s %7.1f %7.3f", name, size,
           *name && t->data ? t->data : "", r->impl, r->kernel,
           r->seconds * (milli   ? 1e3
                         : micro ? 1e6
                                 : 1e9),
           milli   ? "ms"
           : micro ? "us"
                   : "ns",
           per_second(1e-9 * r->bytes, r), per_second(1e-12 * t->operations, r));
    if (r->limit)
        printf("  %.0f%% of %s", 100 * r->share, r->limit);
    if (r->threads)
        printf(" on %zu modelled cores, in %zu region%s", r->threads, r->regions,
               r->regions == 1 ? "" : "s");
    if (r->wrong)
        printf("  WRONG in %zu outputs", r->wrong);
    putchar('\n');
}

void report_rows(const op *o, const settings *s, const trial *t, const row *rows, size_t count)
{
    char size[64];
    snprintf(size, sizeof size, "%zux%zux%zu", t->shape.m, t->shape.n, t->shape.k);
    clear_progress();
    for (size_t i = 0; i < count; i++)
        if (s->csv)
            print_csv(o, s, t, &rows[i]);
        else
            print_line(i ? "" : o->name, i ? "" : size, t, &rows[i]);
    if (fflush(stdout) != 0)
        fail("cannot write the results");
}
