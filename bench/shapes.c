/* Shapes, as people type them and as spreadsheets save them. */
#include "bench.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { DIMENSIONS = 3 };
static const char names[] = "mnk", digits[] = "0123456789", blanks[] = " \t\"";
static const char not_three[] = "expected three whole numbers, as in 1x512x7168, or a line above "
                                "that names the columns m, n and k";

/* What the last line of headings said. */
typedef struct layout {
    size_t column[DIMENSIONS]; /* of m, n and k */
    size_t width;
    char delimiter; /* 0 where there are only those three columns, parted in any way */
} layout;

static const layout plain = {.column = {0, 1, 2}, .width = DIMENSIONS};

/* Reads 12, 12.0 or 1.2E+01, with any of `points` as the decimal point, and moves past it.
 * Like the other readers here, it returns what is wrong, or NULL. */
static const char *read_number(const char **text, const char *points, size_t *size)
{
    const char *const start = *text, *end = start + strspn(start, digits);
    const size_t whole = (size_t)(end - start);
    const size_t decimals = *end && strchr(points, *end) ? strspn(end + 1, digits) : 0;
    end += decimals ? decimals + 1 : 0;
    const char *const power = end + (tolower((unsigned char)*end) == 'e');
    const size_t sign = *power == '+' || *power == '-';
    const bool scientific = power > end && isdigit((unsigned char)power[sign]);
    end = scientific ? power + sign + strspn(power + sign, digits) : end;

    char copy[64];
    if (!whole || (size_t)(end - start) >= sizeof copy)
        return not_three;
    snprintf(copy, sizeof copy, "%.*s", (int)(end - start), start);
    if (decimals)
        copy[whole] = '.';
    const double value = strtod(copy, NULL);
    /* 1.000 is a thousand to many people, and 1,024 must not pass for two numbers. */
    if ((decimals == 3 && whole <= 3 && !scientific) || (*start == '0' && whole > 1))
        return "a number seems to be grouped in thousands; write it without separators, as in 1024";
    if (value < 1 || value > NBL_MAX_DIMENSION || value != floor(value))
        return "each of m, n and k must be a whole number from 1 to 2147483647";
    *size = (size_t)value;
    *text = end;
    return NULL;
}

/* Past spaces, quotes and at most one mark that parts numbers. */
static const char *skip_separator(const char *text)
{
    static const char times[] = "\xc3\x97";
    text += strspn(text, blanks);
    if (strncmp(text, times, strlen(times)) == 0)
        text += strlen(times);
    else if (*text && strchr("xX*,;|", *text))
        text++;
    return text + strspn(text, blanks);
}

/* Whether the rest of the line is only separators, and perhaps a comment. */
static bool is_spent(const char *text)
{
    return strchr("#\r\n", text[strspn(text, " \t\",;|")]) != NULL;
}

/* Also true of a comment, but not of a row that starts with a spreadsheet's #N/A or #REF!. */
static bool is_empty(const char *line)
{
    const char *const mark = line + strspn(line, " \t\",;|");
    if (*mark != '#')
        return is_spent(mark);
    const size_t length = strspn(mark + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0!?");
    return !isupper((unsigned char)mark[1]) || strcspn(mark + 1, "/!?") >= length ||
           !strspn(mark + 1 + length, ",;\t");
}

static const char *read_three(const char *text, const layout *l, size_t sizes[DIMENSIONS])
{
    size_t found[DIMENSIONS];
    text += strspn(text, blanks);
    /* Where semicolons part the numbers, a comma is a decimal point. */
    const size_t length = strcspn(text, "#\r\n"), first = strcspn(text, ";");
    const bool semicolons = first < length && first + 1 + strcspn(text + first + 1, ";") < length;
    for (size_t i = 0; i < DIMENSIONS; i++) {
        const char *const fault = read_number(&text, semicolons ? ".," : ".", &found[i]);
        if (fault)
            return fault;
        text = skip_separator(text);
    }
    for (size_t d = 0; d < DIMENSIONS; d++)
        sizes[d] = found[l->column[d]];
    return is_spent(text) ? NULL
                          : "expected nothing after the third number; write numbers without "
                            "separators, and name the columns if there are others";
}

/* Returns the cell's text, past blanks and an opening quote, and moves to the next cell. At the
 * end of the row it stays there and returns NULL. A quoted cell may hold delimiters and lines. */
static const char *next_cell(const char **cells, char delimiter)
{
    const char *text = *cells + strspn(*cells, " ");
    if (strchr("\r\n", *text)) {
        *cells = text;
        return NULL;
    }
    const char *end = text;
    while (*end == '"' && strchr(end + 1, '"'))
        end = strchr(end + 1, '"') + 1;
    end += strcspn(end, (char[]){delimiter, '\r', '\n', '\0'});
    *cells = end + (*end == delimiter);
    text += *text == '"';
    return text + strspn(text, " ");
}

static bool ends_cell(const char *text, char delimiter)
{
    return *text == delimiter || strchr(((char[]){delimiter, '"', '#', '\r', '\n', '\0'}),
                                        text[strspn(text, " ")]) != NULL;
}

static const char *read_row(const char **cells, const layout *l, size_t sizes[DIMENSIONS])
{
    size_t found = 0;
    const char *cell;
    for (size_t column = 0; (cell = next_cell(cells, l->delimiter)); column++) {
        if (column >= l->width && !ends_cell(cell, l->delimiter))
            return "there are more cells than headings; write numbers without separators";
        for (size_t d = 0; d < DIMENSIONS; d++) {
            if (column != l->column[d])
                continue;
            const bool has_commas = l->delimiter != ',' || cell[-1] == '"';
            const char *const fault = read_number(&cell, has_commas ? ".," : ".", &sizes[d]);
            if (fault == not_three || (!fault && !ends_cell(cell, l->delimiter)))
                return "expected plain whole numbers under m, n and k, without separators";
            if (fault)
                return fault;
            found++;
        }
        if (found == DIMENSIONS && cell[strspn(cell, " \"")] == '#')
            break;
    }
    return found == DIMENSIONS ? NULL : "m, n or k is missing";
}

/* 0, 1 or 2 for m, n or k; otherwise DIMENSIONS. */
static size_t dimension_named(char letter)
{
    return strcspn(names, (char[]){(char)tolower((unsigned char)letter), '\0'});
}

/* Just m, n and k, in any order. NumPy writes such a line as a comment. */
static bool read_three_headings(const char *text, layout *l)
{
    layout found = plain;
    unsigned seen = 0;
    text += strspn(text, " \t\"#");
    for (size_t i = 0; i < DIMENSIONS; i++, text = skip_separator(text + 1)) {
        const size_t d = dimension_named(*text);
        if (d == DIMENSIONS || seen >> d & 1)
            return false;
        seen |= 1U << d;
        found.column[d] = i;
    }
    if (is_spent(text))
        *l = found;
    return is_spent(text);
}

/* Returns how many headings name a dimension if each is named, and otherwise 0. */
static size_t read_headings(const char *cells, char delimiter, layout *l)
{
    layout found = {.delimiter = delimiter};
    size_t named = 0;
    unsigned seen = 0;
    for (const char *cell; (cell = next_cell(&cells, delimiter)); found.width++) {
        const size_t d = dimension_named(*cell);
        if (d < DIMENSIONS && (ends_cell(cell + 1, delimiter) || !strncmp(cell + 1, " (", 2))) {
            found.column[d] = found.width;
            seen |= 1U << d;
            named++;
        }
    }
    if (seen != (1U << DIMENSIONS) - 1)
        return 0;
    *l = found;
    return named;
}

static void append(shape_list *list, const size_t sizes[DIMENSIONS])
{
    list->shapes = grow(list->shapes, list->count, sizeof *list->shapes);
    list->shapes[list->count++] = (shape){sizes[0], sizes[1], sizes[2]};
}

void add_shape(shape_list *list, const char *text)
{
    size_t sizes[DIMENSIONS];
    const char *const fault = read_three(text, &plain, sizes);
    if (fault)
        fail("--shape: '%s': %s", text,
             fault == not_three ? "expected three whole numbers, as in 1x512x7168" : fault);
    append(list, sizes);
}

/* The caller frees it. */
static char *read_text(const char *path)
{
    FILE *const file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    char *text = NULL;
    size_t length = 0;
    for (int c = 1; file && c != '\0' && (c = getc(file)) != EOF; text[length++] = (char)c)
        text = grow(text, length, 1);
    if (!file || ferror(file))
        fail("%s: %s", path, strerror(errno));
    if (length == 0)
        fail("%s has no shapes", path);
    if (text[length - 1] == '\0')
        fail("%s is not UTF-8 text; if it is UTF-16, save it again as UTF-8", path);
    if (file != stdin)
        fclose(file);
    text = grow(text, length, 1);
    text[length] = '\0';
    return text;
}

typedef struct reader {
    shape_list *list;
    layout layout;
    char delimiters[8]; /* to try on a line of headings */
    bool named;         /* whether this line named the columns */
} reader;

/* Moves on from the start of a line only to pass the line breaks in a quoted cell. */
static const char *read_line(reader *r, const char **line)
{
    const char *const text = *line + (**line == '"');
    if (strncasecmp(text, "sep=", 4) == 0 && !strchr("\r\n", text[4])) {
        snprintf(r->delimiters, sizeof r->delimiters, "%c", text[4]);
        return NULL;
    }
    r->named = read_three_headings(*line, &r->layout);
    const bool empty = is_empty(*line);
    for (const char *d = r->delimiters; *d && !r->named; d++) {
        /* A column of row numbers is often headed #. */
        const bool comment = empty && !(text[0] == '#' && text[1] == *d && *d != ' ');
        const size_t named = comment ? 0 : read_headings(*line, *d, &r->layout);
        if (named > DIMENSIONS)
            return "two columns have the same one of the names m, n and k";
        r->named = named > 0;
    }
    const size_t word = strcspn(text, "\",;\t|\r\n");
    const bool is_total = word == strlen("total") && strncasecmp(text, "total", word) == 0;
    if (r->named || empty || is_total)
        return NULL;
    size_t sizes[DIMENSIONS];
    const char *const fault = r->layout.delimiter ? read_row(line, &r->layout, sizes)
                                                  : read_three(*line, &r->layout, sizes);
    if (!fault)
        append(r->list, sizes);
    return fault;
}

void read_shapes(shape_list *list, const char *path)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char *const whole = read_text(path), complaint[512] = "";
    const char *line = whole + (strncmp(whole, byte_order_mark, 3) == 0 ? 3 : 0);
    const size_t before = list->count;
    reader r = {.list = list, .layout = plain, .delimiters = ",;\t| "};
    for (size_t number = 1; *line;) {
        const char *end = line;
        const char *const fault = read_line(&r, &end);
        const size_t length = strcspn(line, "\r\n");
        if (fault && !*complaint)
            snprintf(complaint, sizeof complaint, "line %zu: '%.*s': %s", number,
                     length < 60 ? (int)length : 60, line, fault);
        /* What stands above the first headings is a title. */
        if (r.named && !fault)
            *complaint = '\0';
        if (*complaint && (list->count > before || r.named))
            break;
        for (end += strcspn(end, "\r\n"); line <= end && *line; line++)
            number += *line == '\n' || (*line == '\r' && line[1] != '\n');
        if (*line == '\n' && line[-1] == '\r')
            line++, number++;
    }
    free(whole);
    if (*complaint)
        fail("%s, %s", path, complaint);
    if (list->count == before)
        fail("%s has no shapes", path);
}
