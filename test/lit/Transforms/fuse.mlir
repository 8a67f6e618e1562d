// RUN: trace-opt %s --trace-decompose --trace-differentiate --trace-partition --trace-fuse \
// RUN:   | FileCheck %s --implicit-check-not=trace.kernel
// RUN: trace-opt %s --trace-decompose --trace-fuse=max-workers=3 | FileCheck %s --check-prefix=FEW
// RUN: trace-opt %s --trace-decompose --trace-fuse=grain=100000000 | FileCheck %s --check-prefix=COARSE

!m = tensor<?x512xf32>
!row = tensor<1x512xf32>
!column = tensor<?x1xf32>
!square = tensor<8x8xf32>
!large = tensor<32x32xf32>

// CHECK-LABEL: @pointwise_ops_share_one_flat_loop(
// CHECK:         %[[BOTH:.+]]:2 = trace.kernel loops [512 * s0] rows []
// CHECK:         trace.return %[[BOTH]]#{{.}}, %[[BOTH]]#{{.}}
trace.func @pointwise_ops_share_one_flat_loop(%x: !m) -> (!m, !m) {
  %y = trace.exp %x : !m
  %z = trace.mul %x, %y : !m
  trace.return %y, %z : !m, !m
}

// CHECK-LABEL: @views_become_strides(
// CHECK:         trace.kernel loops [8, 8]
// CHECK-SAME:      loads [#trace.access<0 at 0 strides [1, 8]>, #trace.access<1 at 3 strides [0, 2]>]
trace.func @views_become_strides(%x: !square, %w: !row) -> !square {
  %flipped = trace.permute %x [1, 0] : !square -> !square
  %part = trace.slice %w dim 1 from 3 step 2 : !row -> tensor<1x8xf32>
  %wide = trace.broadcast %part : tensor<1x8xf32> -> !square
  %y = trace.add %flipped, %wide : !square
  trace.return %y : !square
}

// CHECK-LABEL: @declared_strides_are_kept(
// CHECK:         trace.empty strides [1, 8]
// CHECK:         trace.kernel loops [64]
trace.func @declared_strides_are_kept(%x: !square {trace.strides = #trace.sizes<[1, 8]>})
    -> (!square {trace.strides = #trace.sizes<[1, 8]>}) {
  %y = trace.neg %x : !square
  trace.return %y : !square
}

// CHECK-LABEL: @softmax_is_one_kernel_each_way(
// CHECK:         trace.kernel loops [s0, 512] rows [0]
// CHECK:           trace.reduce max
// CHECK:           trace.reduce sum
// CHECK:         trace.register_autograd
// CHECK:         trace.kernel loops [s0, 512] rows [0]
trace.func @softmax_is_one_kernel_each_way(%x: !m {trace.requires_grad}) -> !m {
  %y = trace.aten "aten::_softmax"(%x, 1, false) : (!m) -> !m
  trace.return %y : !m
}

// A second kernel adds up the workers' parts of the column sums.
// CHECK-LABEL:  @row_and_column_sums_share_a_pass(
// CHECK:          trace.kernel loops [s0, 512] rows [0] workers 8 {{.+}} partial>
// CHECK-COUNT-2:    trace.reduce sum
// CHECK:          trace.kernel
// FEW-LABEL:    @row_and_column_sums_share_a_pass(
// FEW:            workers 3
// However little work there is, no worker adds up more than 512 of the 1,024 expected rows.
// COARSE-LABEL: @row_and_column_sums_share_a_pass(
// COARSE:         workers 2
trace.func @row_and_column_sums_share_a_pass(%x: !m) -> (!column, !row) {
  %square = trace.mul %x, %x : !m
  %rows = trace.reduce sum %square : !m -> !column
  %columns = trace.reduce sum %square : !m -> !row
  trace.return %rows, %columns : !column, !row
}

// CHECK-LABEL: @half_sums_accumulate_in_f32(
// CHECK:         trace.kernel
// CHECK:           trace.reduce sum %{{.+}} -> tensor<{{.+}}xf32>
trace.func @half_sums_accumulate_in_f32(%x: tensor<8x8xbf16>) -> tensor<8x1xbf16> {
  %y = trace.reduce sum %x : tensor<8x8xbf16> -> tensor<8x1xbf16>
  trace.return %y : tensor<8x1xbf16>
}

// CHECK-LABEL: @pieces_are_written_in_place(
// CHECK:         trace.kernel
// CHECK-SAME:      stores [#trace.access<0 at 0 strides [1]>, #trace.access<0 at 64 strides [1]>]
trace.func @pieces_are_written_in_place(%x: !square) -> tensor<16x8xf32> {
  %sin = trace.sin %x : !square
  %cos = trace.cos %x : !square
  %y = trace.concat %sin, %cos dim 0 : (!square, !square) -> tensor<16x8xf32>
  trace.return %y : tensor<16x8xf32>
}

// CHECK-LABEL: @a_slice_that_is_one_piece_needs_no_other(
// CHECK:         trace.kernel
// CHECK-NOT:     trace.sin
// CHECK:         trace.cos
// CHECK-NOT:     trace.sin
// CHECK:         trace.return
trace.func @a_slice_that_is_one_piece_needs_no_other(%x: !square) -> !square {
  %sin = trace.sin %x : !square
  %cos = trace.cos %x : !square
  %both = trace.concat %sin, %cos dim 0 : (!square, !square) -> tensor<16x8xf32>
  %y = trace.slice %both dim 0 from 8 : tensor<16x8xf32> -> !square
  trace.return %y : !square
}

// CHECK-LABEL: @matmul_splits_kernels_and_reads_views(
// CHECK:         %[[EXP:.+]] = trace.kernel
// CHECK:         %[[FLIPPED:.+]] = trace.view %[[EXP]] at 0 strides [1, 32]
// CHECK:         %[[PRODUCT:.+]] = trace.matmul %[[EXP]], %[[FLIPPED]]
// CHECK:         trace.kernel {{.+}} ins(%[[PRODUCT]] :
trace.func @matmul_splits_kernels_and_reads_views(%x: !large) -> !large {
  %exp = trace.exp %x : !large
  %flipped = trace.permute %exp [1, 0] : !large -> !large
  %product = trace.matmul %exp, %flipped : (!large, !large) -> !large
  %y = trace.tanh %product : !large
  trace.return %y : !large
}

// CHECK-LABEL: @transposed_product_needs_no_copy(
// CHECK:         %[[PRODUCT:.+]] = trace.matmul
// CHECK-NEXT:    trace.return %[[PRODUCT]]
trace.func @transposed_product_needs_no_copy(%x: !large, %w: !large) -> !large {
  %product = trace.matmul %x, %w : (!large, !large) -> !large
  %y = trace.permute %product [1, 0] : !large -> !large
  trace.return %y : !large
}

// CHECK-LABEL: @tiny_matmul_is_fused(
// CHECK-NOT:     trace.matmul
// CHECK:         trace.kernel
// CHECK:         trace.reduce sum
// CHECK:         trace.tanh
trace.func @tiny_matmul_is_fused(%x: !square, %w: !square) -> !square {
  %product = trace.matmul %x, %w : (!square, !square) -> !square
  %y = trace.tanh %product : !square
  trace.return %y : !square
}

// CHECK-LABEL: @result_never_aliases_an_argument(
// CHECK:         %[[COPY:.+]] = trace.kernel
// CHECK:         trace.return %[[COPY]]
trace.func @result_never_aliases_an_argument(%x: !square) -> !square {
  trace.return %x : !square
}
