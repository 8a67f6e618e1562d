// RUN: trace-opt %s --split-input-file --verify-diagnostics

trace.func @exp_of_integers(%x: tensor<4xi32>) {
  // expected-error @below {{must be a floating-point trace tensor}}
  %y = trace.exp %x : tensor<4xi32>
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @and_of_floats(%x: !t) {
  // expected-error @below {{must be an integer or boolean trace tensor}}
  %y = trace.and %x, %x : !t
  trace.return
}

// -----

trace.func @iota_steps() {
  // expected-error @below {{expects 1 steps, but got 2}}
  %y = trace.iota 0 steps [1, 1] : tensor<4xi64>
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @cast_changes_sizes(%x: !t) {
  // expected-error @below {{expects the result to have sizes [4], but got [s0]}}
  %y = trace.cast %x : !t -> tensor<?xf16>
  trace.return
}

// -----

!t = tensor<4xf32>
!m = tensor<2x4xf32>
trace.func @broadcast_adds_rank(%x: !t) {
  // expected-error @below {{expects [4] to have the rank of [2, 4], with each size equal or 1}}
  %y = trace.broadcast %x : !t -> !m
  trace.return
}

// -----

trace.func @broadcast_between_symbols(%x: tensor<?xf32>) {
  // expected-error @below {{expects [s0] to have the rank of [s1], with each size equal or 1}}
  %y = trace.broadcast %x : tensor<?xf32> -> tensor<?xf32, #trace.sizes<[s1]>>
  trace.return
}

// -----

trace.func @reshape_changes_count(%x: tensor<?x4xf32>) {
  // expected-error @below {{cannot turn 4 * s0 elements into s0}}
  %y = trace.reshape %x : tensor<?x4xf32> -> tensor<?xf32>
  trace.return
}

// -----

!m = tensor<2x4xf32>
trace.func @permute_repeats(%x: !m) {
  // expected-error @below {{expects a permutation of 2 dimensions, but got [0, 0]}}
  %y = trace.permute %x [0, 0] : !m -> !m
  trace.return
}

// -----

!m = tensor<2x4xf32>
trace.func @permute_out_of_range(%x: !m) {
  // expected-error @below {{expects a permutation of 2 dimensions, but got [-1, 5]}}
  %y = trace.permute %x [-1, 5] : !m -> !m
  trace.return
}

// -----

!m = tensor<2x4xf32>
trace.func @permute_result(%x: !m) {
  // expected-error @below {{expects the result to have sizes [4, 2], but got [2, 4]}}
  %y = trace.permute %x [1, 0] : !m -> !m
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @slice_dim(%x: !t) {
  // expected-error @below {{expects 'dim' to be in [0, 1), but got 1}}
  %y = trace.slice %x dim 1 from 0 : !t -> !t
  trace.return
}

// -----

!t = tensor<4xf32>
!m = tensor<2x4xf32>
trace.func @slice_rank(%x: !m) {
  // expected-error @below {{expects 2 result dimensions, but got 1}}
  %y = trace.slice %x dim 0 from 0 : !m -> !t
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @slice_past_the_end(%x: !t) {
  // expected-error @below {{reads elements 2 to 4 of 4}}
  %y = trace.slice %x dim 0 from 2 step 2 : !t -> tensor<2xf32>
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @slice_before_the_start(%x: !t) {
  // expected-error @below {{reads elements -1 to 0 of 4}}
  %y = trace.slice %x dim 0 from -1 : !t -> tensor<2xf32>
  trace.return
}

// -----

trace.func @slice_past_a_symbolic_end(%x: tensor<?xf32>) {
  // expected-error @below {{reads elements 1 to s0 of s0}}
  %y = trace.slice %x dim 0 from 1 : tensor<?xf32> -> tensor<?xf32>
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @slice_step(%x: !t) {
  // expected-error @below {{attribute 'step' failed to satisfy constraint}}
  %y = trace.slice %x dim 0 from 0 step 0 : !t -> !t
  trace.return
}

// -----

!m = tensor<2x4xf32>
trace.func @slice_changes_another_dim(%x: !m) {
  // expected-error @below {{expects the result to have sizes [1, 4], but got [1, 3]}}
  %y = trace.slice %x dim 0 from 0 : !m -> tensor<1x3xf32>
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @concat_dim(%x: !t) {
  // expected-error @below {{expects 'dim' to be in [0, 1), but got -1}}
  %y = trace.concat %x dim -1 : (!t) -> !t
  trace.return
}

// -----

!m = tensor<2x4xf32>
trace.func @concat_piece(%x: !m) {
  // expected-error @below {{expects a piece to have sizes [2, 3], but got [2, 4]}}
  %y = trace.concat %x, %x dim 0 : (!m, !m) -> tensor<4x3xf32>
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @concat_result(%x: !t) {
  // expected-error @below {{expects the result to have sizes [8], but got [4]}}
  %y = trace.concat %x, %x dim 0 : (!t, !t) -> !t
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @reduce_to_half(%x: !t) {
  // expected-error @below {{expects [2] to have the rank of [4], with each size equal or 1}}
  %y = trace.reduce sum %x : !t -> tensor<2xf32>
  trace.return
}

// -----

!m = tensor<2x4xf32>
trace.func @matmul_inner_sizes(%x: !m) {
  // expected-error @below {{cannot multiply [2, 4] by [2, 4]}}
  %y = trace.matmul %x, %x : (!m, !m) -> !m
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @matmul_of_vectors(%x: !t) {
  // expected-error @below {{cannot multiply [4] by [4]}}
  %y = trace.matmul %x, %x : (!t, !t) -> !t
  trace.return
}

// -----

trace.func @matmul_batches(%x: tensor<3x1x1xf32>, %w: tensor<2x1x1xf32>) {
  // expected-error @below {{cannot multiply [3, 1, 1] by [2, 1, 1]}}
  %y = trace.matmul %x, %w : (tensor<3x1x1xf32>, tensor<2x1x1xf32>) -> tensor<3x1x1xf32>
  trace.return
}

// -----

!m = tensor<2x4xf32>
trace.func @matmul_result(%x: !m, %w: tensor<4x3xf32>) {
  // expected-error @below {{expects the result to have sizes [2, 3], but got [2, 4]}}
  %y = trace.matmul %x, %w : (!m, tensor<4x3xf32>) -> !m
  trace.return
}

// -----

trace.func @slice_that_wraps_around(%x: tensor<4xf32>) {
  // expected-error @below {{has the step 4611686018427387904, which leaves any tensor}}
  %y = trace.slice %x dim 0 from 0 step 4611686018427387904 : tensor<4xf32> -> tensor<5xf32>
  trace.return
}
