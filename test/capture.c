#include "capture.h"

#include "harness.h"

#include <stdio.h>
#include <unistd.h>

/* A pipe, since an emulated machine has no files. */
#ifdef _WIN32
#include <fcntl.h>
#define pipe(ends) _pipe(ends, 4096, _O_BINARY)
#endif

static int real_stderr, pipe_ends[2];

void capture_stderr(void)
{
    real_stderr = dup(STDERR_FILENO);
    assert_int_equal(pipe(pipe_ends), 0);
    dup2(pipe_ends[1], STDERR_FILENO);
    close(pipe_ends[1]);
}

const char *captured_stderr(void)
{
    static char text[1024];
    fflush(stderr);
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    const ssize_t length = read(pipe_ends[0], text, sizeof text - 1);
    text[length > 0 ? length : 0] = '\0';
    close(pipe_ends[0]);
    return text;
}

void assert_one_line(const char *text, const char *prefix, const char *words)
{
    if (strncmp(text, prefix, strlen(prefix)) != 0 || !strstr(text, words) ||
        strcspn(text, "\n") + 1 != strlen(text))
        fail_msg("expected one line with '%s', but got '%s'", words, text);
}
