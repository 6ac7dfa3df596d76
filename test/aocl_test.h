#ifndef TEST_AOCL_H
#define TEST_AOCL_H

#include "capture.h"
#include "int8_test.h"
#include "standin/blis.h"

/* The flags for a matrix, in either case by chance. */
char order_flag(matrix x);
char trans_flag(matrix x);

#define assert_refused(words, call) assert_prints("libblis: ", words, call)

void run_post_op_tests(void);

#endif
