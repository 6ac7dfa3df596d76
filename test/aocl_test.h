#ifndef TEST_AOCL_H
#define TEST_AOCL_H

#include "int8_test.h"
#include "standin/blis.h"

/* The flags for a matrix, in either case by chance. */
char order_flag(matrix x);
char trans_flag(matrix x);

/* Between these, stderr is captured. The second returns what was written. */
void capture_stderr(void);
const char *captured_stderr(void);

/* The call prints one line, which mentions `words`. */
#define assert_refused(words, call)                                                                \
    (capture_stderr(), (void)(call), assert_one_line(captured_stderr(), words))
void assert_one_line(const char *text, const char *words);

void run_post_op_tests(void);

#endif
