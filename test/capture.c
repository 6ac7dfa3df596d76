#include "capture.h"

#include "harness.h"

#include <stdio.h>
#include <unistd.h>

static int real_stderr;
static FILE *file;

void capture_stderr(void)
{
    real_stderr = dup(STDERR_FILENO);
    file = tmpfile();
    assert_non_null(file);
    dup2(fileno(file), STDERR_FILENO);
}

const char *captured_stderr(void)
{
    static char text[1024];
    fflush(stderr);
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    rewind(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return text;
}

void assert_one_line(const char *text, const char *prefix, const char *words)
{
    if (strncmp(text, prefix, strlen(prefix)) != 0 || !strstr(text, words) ||
        strcspn(text, "\n") + 1 != strlen(text))
        fail_msg("expected one line with '%s', but got '%s'", words, text);
}
