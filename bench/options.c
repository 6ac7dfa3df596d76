/* Flags and shape files. */
#include "bench.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static void print_help(void)
{
    puts("Usage: narrowblas-bench [OPTION]...\n"
         "Verifies and times narrowblas beside OpenBLAS and BLIS. With no options it runs a short\n"
         "tour. The exit status is 1 if narrowblas is wrong, and 2 for any other failure.\n\n"
         "  --op OP         what to run (default s8s8s32)\n"
         "  --shape MxNxK   rows of activations, outputs, inputs; may be repeated\n"
         "  --shapes FILE   a shape on each line; # starts a comment; - is standard input\n"
         "  --threads T     default NBL_NUM_THREADS, or 1; 0 is one for each CPU\n"
         "  --cold          cycle through more weights than the caches hold\n"
         "  --bits B        bits in a codebook index, or in a LUT activation\n"
         "  --density D     share of sparse blocks kept, such as 0.1 (the default) or 10%\n"
         "  --group G       a scale for each G of k\n"
         "  --weights TYPE  s8, s16 or f32, for the LUT ops\n"
         "  --output TYPE   f32 or s8: adds a scale, a bias and relu to an int8 op\n"
         "  --seconds S     time spent on each row (default 0.3)\n"
         "  --alone         leave out OpenBLAS and BLIS\n"
         "  --onednn        add oneDNN to an int8 op, with its count of wrong outputs\n"
         "  --csv           print CSV\n"
         "  --help, --version\n\n"
         "Ops:");
    for (const op *const *list = op_lists; *list; list++)
        for (const op *o = *list; o->name; o++)
            printf("  %-15s %s\n", o->name, o->summary);
}

static char *trim(char *text)
{
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

static const op *parse_op(const char *name)
{
    for (const op *const *list = op_lists; *list; list++)
        for (const op *o = *list; o->name; o++)
            if (strcasecmp(name, o->name) == 0)
                return o;
    fail("--op: there is no op '%s'; --help lists them", name);
}

static size_t parse_count(const char *flag, const char *text, size_t least, size_t most)
{
    char *end;
    const unsigned long long value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || value < least || value > most)
        fail("--%s: '%s' is not a whole number from %zu to %zu", flag, text, least, most);
    return value;
}

static double parse_real(const char *flag, char *text, double most)
{
    char *end = strchr(text, ',');
    if (end)
        *end = '.';
    double value = strtod(text, &end);
    const bool percent = most == 1 && strcmp(trim(end), "%") == 0;
    value /= percent ? 100 : 1;
    if (end == text || (*end && !percent) || !(value >= 0 && value <= most))
        fail("--%s: '%s' is not a number from 0 to %g", flag, text, most);
    return value;
}

static nbl_type parse_type(const char *flag, const char *text)
{
    static const char *const names[] = {[NBL_S8] = "s8", [NBL_S16] = "s16", [NBL_F32] = "f32"};
    for (nbl_type type = NBL_S8; type <= NBL_F32; type++)
        if (names[type] && strcasecmp(text, names[type]) == 0)
            return type;
    fail("--%s: '%s' is not s8, s16 or f32", flag, text);
}

/* Past spaces, quotes and at most one mark that parts numbers. */
static const char *skip_separator(const char *text)
{
    static const char blanks[] = " \t\"", times[] = "\xc3\x97";
    text += strspn(text, blanks);
    if (strncmp(text, times, strlen(times)) == 0)
        text += strlen(times);
    else if (*text && strchr("xX*,;", *text))
        text++;
    return text + strspn(text, blanks);
}

/* A spreadsheet's #N/A or #REF! must not pass for a comment. */
static bool is_cell_error(const char *line)
{
    if (*line++ != '#')
        return false;
    const size_t length = strspn(line, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0!?");
    return isupper((unsigned char)*line) && strspn(line + length, ",;\t") > 0 &&
           strcspn(line, "/!?") < length;
}

/* Returns what is wrong with it, or NULL. */
static const char *add_shape(request *r, const char *text)
{
    size_t sizes[3];
    text += strspn(text, "\"");
    for (size_t i = 0; i < 3; i++) {
        char *end;
        sizes[i] = strtoull(text, &end, 10);
        if (!isdigit((unsigned char)*text))
            return "expected three whole numbers, m, n and k in that order, as in 1x512x7168";
        if (sizes[i] == 0 || sizes[i] > NBL_MAX_DIMENSION)
            return "each of m, n and k must be from 1 to 2147483647";
        /* 1,024 is one number to many people, and must not pass for two. */
        if (*text == '0')
            return "a number starts with 0; write it without separators, as in 1024";
        text = skip_separator(end);
    }
    if (*text)
        return "expected nothing after the third number; write numbers without separators";
    r->shapes = realloc(r->shapes, (r->shape_count + 1) * sizeof *r->shapes);
    if (!r->shapes)
        fail("out of memory");
    r->shapes[r->shape_count++] = (shape){sizes[0], sizes[1], sizes[2]};
    return NULL;
}

/* Whether the line holds only separators, or those and the headings m, n and k. */
static bool says_nothing(const char *text)
{
    if (!text[strspn(text, " \t\",;")])
        return true;
    text += strspn(text, "\"");
    for (const char *heading = "mnk"; *heading; heading++, text = skip_separator(text + 1))
        if (tolower((unsigned char)*text) != *heading)
            return false;
    return !*text;
}

static void read_shapes(request *r, const char *path)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    FILE *const file = strcmp(path, "-") == 0 ? stdin : fopen(path, "r");
    char *whole = NULL;
    size_t room = 0;
    const ssize_t length = file ? getdelim(&whole, &room, '\0', file) : -1;
    if (!file || ferror(file))
        fail("%s: %s", path, strerror(errno));
    if (length > 0 && whole[length - 1] == '\0')
        fail("%s is not UTF-8 text; if it is UTF-16, save it again as UTF-8", path);
    if (file != stdin)
        fclose(file);

    const size_t before = r->shape_count;
    char *line = length > 0 ? whole + (strncmp(whole, byte_order_mark, 3) == 0 ? 3 : 0) : NULL;
    for (size_t number = 1; line && *line; number++) {
        char *const end = line + strcspn(line, "\r\n");
        char *const next = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        line[strcspn(line, is_cell_error(line) ? "\r\n" : "#\r\n")] = '\0';
        line = trim(line);
        const char *const fault = says_nothing(line) ? NULL : add_shape(r, line);
        if (fault)
            fail("%s, line %zu: '%.60s': %s", path, number, line, fault);
        line = next;
    }
    free(whole);
    if (r->shape_count == before)
        fail("%s has no shapes", path);
}

enum {
    OP = 256,
    SHAPE,
    SHAPES,
    THREADS,
    COLD,
    SECONDS,
    ALONE,
    CSV,
    HELP = 'h',
    VERSION_FLAG = 'V'
};

/* A flag that only some ops take has its TAKES bit as its value. */
static const struct option flags[] = {
    {"op", required_argument, NULL, OP},
    {"shape", required_argument, NULL, SHAPE},
    {"shapes", required_argument, NULL, SHAPES},
    {"threads", required_argument, NULL, THREADS},
    {"cold", no_argument, NULL, COLD},
    {"bits", required_argument, NULL, TAKES_BITS},
    {"density", required_argument, NULL, TAKES_DENSITY},
    {"group", required_argument, NULL, TAKES_GROUP},
    {"weights", required_argument, NULL, TAKES_WEIGHTS},
    {"output", required_argument, NULL, TAKES_OUTPUT},
    {"seconds", required_argument, NULL, SECONDS},
    {"alone", no_argument, NULL, ALONE},
    {"onednn", no_argument, NULL, TAKES_ONEDNN},
    {"csv", no_argument, NULL, CSV},
    {"help", no_argument, NULL, HELP},
    {"version", no_argument, NULL, VERSION_FLAG},
    {NULL, 0, NULL, 0},
};

static void take_value(request *r, int flag, const char *name, char *value)
{
    settings *const s = &r->settings;
    if (flag == OP)
        r->op = parse_op(value);
    else if (flag == SHAPES)
        read_shapes(r, value);
    else if (flag == THREADS)
        must(nbl_set_num_threads(parse_count(name, value, 0, NBL_MAX_THREADS)));
    else if (flag == SECONDS)
        s->seconds = parse_real(name, value, 3600);
    else if (flag == TAKES_BITS)
        s->bits = (unsigned)parse_count(name, value, 1, 8);
    else if (flag == TAKES_DENSITY)
        s->density = parse_real(name, value, 1);
    else if (flag == TAKES_GROUP)
        s->group = parse_count(name, value, 1, NBL_MAX_DIMENSION);
    else if (flag == TAKES_WEIGHTS)
        s->weights = parse_type(name, value);
    else if (flag == TAKES_OUTPUT)
        s->output = parse_type(name, value);
    const char *const fault = flag == SHAPE ? add_shape(r, value) : NULL;
    if (fault)
        fail("--shape: '%s': %s", value, fault);
}

request parse_arguments(int argc, char **argv)
{
    request r = {.settings = {.seconds = 0.3, .density = 0.1}};
    unsigned given = 0;
    for (int flag, index = 0; (flag = getopt_long(argc, argv, "h", flags, &index)) != -1;) {
        if (flag == '?')
            fail("--help lists the options");
        if (flag == HELP)
            print_help();
        if (flag == VERSION_FLAG)
            printf("narrowblas-bench %s\n", nbl_version());
        if (flag == HELP || flag == VERSION_FLAG)
            exit(0);
        if (optarg)
            take_value(&r, flag, flags[index].name, trim(optarg));
        r.settings.cold |= flag == COLD;
        r.settings.alone |= flag == ALONE;
        r.settings.onednn |= flag == TAKES_ONEDNN;
        r.settings.csv |= flag == CSV;
        given |= flag <= TAKES_ONEDNN ? (unsigned)flag : 0;
    }
    if (optind < argc)
        fail("unexpected '%s'; a shape goes after --shape, in quotes if it has spaces",
             argv[optind]);
    if (!r.op && (r.shape_count || given))
        r.op = &int8_ops[0];
    for (const struct option *f = flags; f->name; f++)
        if (r.op && f->val <= TAKES_ONEDNN && given & ~r.op->takes & (unsigned)f->val)
            fail("--%s does not apply to --op %s", f->name, r.op->name);
#ifndef HAVE_ONEDNN
    if (r.settings.onednn)
        fail("--onednn: configure did not find it; install libdnnl-dev and build again");
#endif
    if (r.settings.onednn && (r.settings.group || r.settings.output))
        fail("--onednn compares plain sums, so it takes neither --group nor --output");
    r.settings.threads = nbl_get_num_threads();
    return r;
}
