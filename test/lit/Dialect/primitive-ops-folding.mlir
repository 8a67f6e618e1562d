// RUN: trace-opt %s --canonicalize | FileCheck %s

!m = tensor<2x4xf32>
!half = tensor<2x4xbf16>

// CHECK-LABEL: @full_like_becomes_full(
// CHECK-NEXT:    %[[FULL:.+]] = trace.full 2.0 : tensor<2x4xf32>
// CHECK-NEXT:    trace.return %[[FULL]]
trace.func @full_like_becomes_full(%x: !m) -> !m {
  %y = trace.full_like %x, 2.0 : !m
  trace.return %y : !m
}

// CHECK-LABEL: @ops_that_change_nothing_vanish(
// CHECK-SAME:    %[[X:[^:]+]]:
// CHECK-NEXT:    trace.return %[[X]]
trace.func @ops_that_change_nothing_vanish(%x: !m) -> !m {
  %cast = trace.cast %x : !m -> !m
  %broadcast = trace.broadcast %cast : !m -> !m
  %reshape = trace.reshape %broadcast : !m -> !m
  %permute = trace.permute %reshape [0, 1] : !m -> !m
  %slice = trace.slice %permute dim 1 from 0 : !m -> !m
  %concat = trace.concat %slice dim 0 : (!m) -> !m
  %reduce = trace.reduce max %concat : !m -> !m
  trace.return %reduce : !m
}

// CHECK-LABEL: @copy_stays(
// CHECK-NEXT:    trace.copy
trace.func @copy_stays(%x: !m) -> !m {
  %y = trace.copy %x : !m
  trace.return %y : !m
}

// CHECK-LABEL: @widening_is_undone(
// CHECK-SAME:    %[[X:[^:]+]]:
// CHECK-NEXT:    trace.return %[[X]]
trace.func @widening_is_undone(%x: !half) -> !half {
  %wide = trace.cast %x : !half -> !m
  %y = trace.cast %wide : !m -> !half
  trace.return %y : !half
}

// CHECK-LABEL: @narrowing_stays(
// CHECK-NEXT:    %[[NARROW:.+]] = trace.cast %{{.+}} -> tensor<2x4xbf16>
// CHECK-NEXT:    trace.cast %[[NARROW]]
trace.func @narrowing_stays(%x: !m) -> !m {
  %narrow = trace.cast %x : !m -> !half
  %y = trace.cast %narrow : !half -> !m
  trace.return %y : !m
}

// CHECK-LABEL: @broadcasts_compose(
// CHECK-SAME:    %[[X:[^:]+]]:
// CHECK-NEXT:    trace.broadcast %[[X]] : tensor<1x1xf32> -> tensor<2x4xf32>
trace.func @broadcasts_compose(%x: tensor<1x1xf32>) -> !m {
  %row = trace.broadcast %x : tensor<1x1xf32> -> tensor<1x4xf32>
  %y = trace.broadcast %row : tensor<1x4xf32> -> !m
  trace.return %y : !m
}

// CHECK-LABEL: @reshapes_compose(
// CHECK-SAME:    %[[X:[^:]+]]:
// CHECK-NEXT:    trace.reshape %[[X]] : tensor<8xf32> -> tensor<2x4xf32>
trace.func @reshapes_compose(%x: tensor<8xf32>) -> !m {
  %cube = trace.reshape %x : tensor<8xf32> -> tensor<2x2x2xf32>
  %y = trace.reshape %cube : tensor<2x2x2xf32> -> !m
  trace.return %y : !m
}

// CHECK-LABEL: @permutes_compose_in_order(
// CHECK-SAME:    %[[X:[^:]+]]:
// CHECK-NEXT:    trace.permute %[[X]] [1, 2, 0]
trace.func @permutes_compose_in_order(%x: tensor<2x3x4xf32>) -> tensor<3x4x2xf32> {
  %a = trace.permute %x [1, 0, 2] : tensor<2x3x4xf32> -> tensor<3x2x4xf32>
  %y = trace.permute %a [0, 2, 1] : tensor<3x2x4xf32> -> tensor<3x4x2xf32>
  trace.return %y : tensor<3x4x2xf32>
}

// CHECK-LABEL: @transpose_of_a_square_stays(
// CHECK-NEXT:    trace.permute
trace.func @transpose_of_a_square_stays(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %y = trace.permute %x [1, 0] : tensor<2x2xf32> -> tensor<2x2xf32>
  trace.return %y : tensor<2x2xf32>
}

// The other piece must still get its gradient of zeros.
// CHECK-LABEL: @slice_of_a_concat_stays(
// CHECK-NEXT:    trace.concat
// CHECK-NEXT:    trace.slice
trace.func @slice_of_a_concat_stays(%x: !m, %w: !m) -> !m {
  %both = trace.concat %x, %w dim 0 : (!m, !m) -> tensor<4x4xf32>
  %piece = trace.slice %both dim 0 from 2 : tensor<4x4xf32> -> !m
  trace.return %piece : !m
}
