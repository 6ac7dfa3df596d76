/* Pins the structures to the layout that programs built against AOCL have. */
#include <narrowblas-aocl.h>
#include <stddef.h>

#define SIZE(type, size) _Static_assert(sizeof(type) == (size), #type)
#define FIELD(type, field, offset) _Static_assert(offsetof(type, field) == (offset), #field)

SIZE(AOCL_POST_OP_TYPE, 4);
SIZE(AOCL_ELT_ALGO_TYPE, 4);
SIZE(AOCL_PARAMS_STORAGE_TYPES, 4);
_Static_assert(MATRIX_MUL == 6 && SIGMOID == 7 && NULLTYPE == 6, "the last enumerators");

SIZE(aocl_post_op, 80);
FIELD(aocl_post_op, sum, 0);
FIELD(aocl_post_op, eltwise, 8);
FIELD(aocl_post_op, bias, 16);
FIELD(aocl_post_op, matrix_add, 24);
FIELD(aocl_post_op, matrix_mul, 32);
FIELD(aocl_post_op, seq_length, 40);
FIELD(aocl_post_op, seq_vector, 48);
FIELD(aocl_post_op, pre_ops, 56);
FIELD(aocl_post_op, post_op_grp, 64);
FIELD(aocl_post_op, num_eltwise, 72);

SIZE(aocl_post_op_sum, 56);
FIELD(aocl_post_op_sum, is_power_of_2, 0);
FIELD(aocl_post_op_sum, scale_factor, 8);
FIELD(aocl_post_op_sum, buff, 16);
FIELD(aocl_post_op_sum, zero_point, 24);
FIELD(aocl_post_op_sum, scale_factor_len, 32);
FIELD(aocl_post_op_sum, zero_point_len, 40);
FIELD(aocl_post_op_sum, zp_stor_type, 48);
FIELD(aocl_post_op_sum, sf_stor_type, 52);

SIZE(aocl_eltwise_algo, 24);
FIELD(aocl_eltwise_algo, alpha, 0);
FIELD(aocl_eltwise_algo, beta, 8);
FIELD(aocl_eltwise_algo, algo_type, 16);

SIZE(aocl_post_op_eltwise, 48);
FIELD(aocl_post_op_eltwise, is_power_of_2, 0);
FIELD(aocl_post_op_eltwise, scale_factor, 8);
FIELD(aocl_post_op_eltwise, scale_factor_len, 16);
FIELD(aocl_post_op_eltwise, algo, 24);

SIZE(aocl_post_op_bias, 16);
FIELD(aocl_post_op_bias, bias, 0);
FIELD(aocl_post_op_bias, stor_type, 8);

SIZE(aocl_post_op_matrix_add, 40);
FIELD(aocl_post_op_matrix_add, matrix, 0);
FIELD(aocl_post_op_matrix_add, scale_factor, 8);
FIELD(aocl_post_op_matrix_add, scale_factor_len, 16);
FIELD(aocl_post_op_matrix_add, ldm, 24);
FIELD(aocl_post_op_matrix_add, stor_type, 32);

SIZE(aocl_pre_op_zp, 24);
FIELD(aocl_pre_op_zp, zero_point, 0);
FIELD(aocl_pre_op_zp, zero_point_len, 8);
FIELD(aocl_pre_op_zp, zero_point_type, 16);

SIZE(aocl_pre_op_sf, 24);
FIELD(aocl_pre_op_sf, scale_factor, 0);
FIELD(aocl_pre_op_sf, scale_factor_len, 8);
FIELD(aocl_pre_op_sf, scale_factor_type, 16);

SIZE(aocl_pre_op, 32);
FIELD(aocl_pre_op, b_zp, 0);
FIELD(aocl_pre_op, b_scl, 8);
FIELD(aocl_pre_op, seq_length, 16);
FIELD(aocl_pre_op, group_size, 24);

SIZE(aocl_group_post_op, 48);
FIELD(aocl_group_post_op, group_size, 0);
FIELD(aocl_group_post_op, seq_length, 8);
FIELD(aocl_group_post_op, a_scl, 16);
FIELD(aocl_group_post_op, b_scl, 24);
FIELD(aocl_group_post_op, a_zp, 32);
FIELD(aocl_group_post_op, b_zp, 40);

SIZE(AOCL_SYMM_STAT_QUANT, 8);
FIELD(AOCL_SYMM_STAT_QUANT, group_size, 0);
