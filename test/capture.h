/* What the stand-ins for other libraries print when they refuse a call. */
#ifndef CAPTURE_H
#define CAPTURE_H

/* Between these, stderr is captured. The second returns what was written. */
void capture_stderr(void);
const char *captured_stderr(void);

/* The call prints one line, which starts with `prefix` and mentions `words`. */
#define assert_prints(prefix, words, call)                                                         \
    (capture_stderr(), (void)(call), assert_one_line(captured_stderr(), prefix, words))
void assert_one_line(const char *text, const char *prefix, const char *words);

#endif
