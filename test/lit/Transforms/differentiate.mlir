// RUN: trace-opt %s --trace-differentiate | FileCheck %s
// A second run changes nothing.
// RUN: trace-opt %s --trace-differentiate --trace-differentiate | FileCheck %s

!t = tensor<4xf32>

// CHECK-LABEL: @registers_only_what_is_differentiable(
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32> {trace.requires_grad}
// CHECK:         %[[Y:.+]] = trace.add
// CHECK:         %[[CONSTANT:.+]] = trace.neg
// CHECK:         %[[Z:.+]] = trace.register_autograd outputs(%[[Y]] : tensor<4xf32>) inputs(%[[X]] : tensor<4xf32>)
// CHECK:         trace.return %[[CONSTANT]], %[[Z]]
trace.func @registers_only_what_is_differentiable(%x: !t {trace.requires_grad}, %w: !t) -> (!t, !t) {
  %y = trace.add %x, %w : !t
  %constant = trace.neg %w : !t
  trace.return %constant, %y : !t, !t
}

// CHECK-LABEL: @nothing_to_register(
// CHECK-SAME:    %[[X:[^:]+]]:
// CHECK-NEXT:    %[[INTEGERS:.+]] = trace.cast %[[X]]
// CHECK-NEXT:    trace.return %[[X]], %[[INTEGERS]]
trace.func @nothing_to_register(%x: !t {trace.requires_grad}) -> (!t, tensor<4xi32>) {
  %detached = trace.detach %x : !t
  %integers = trace.cast %x : !t -> tensor<4xi32>
  trace.return %detached, %integers : !t, tensor<4xi32>
}

// CHECK-LABEL: @unreached_input_gets_none(
// CHECK:         %[[NONE:.+]] = trace.none
// CHECK-NEXT:    trace.yield %{{.+}}, %[[NONE]]
trace.func @unreached_input_gets_none(%x: !t {trace.requires_grad}, %w: !t {trace.requires_grad}) -> !t {
  %y = trace.neg %x : !t
  trace.return %y : !t
}

// CHECK-LABEL: @uses_accumulate(
// CHECK:         bwd(%[[GRAD:.+]]: tensor<4xf32>)
// CHECK-NEXT:    %[[NEGATED:.+]] = trace.neg %[[GRAD]]
// CHECK-NEXT:    trace.accumulate %[[GRAD]], %[[NEGATED]]
trace.func @uses_accumulate(%x: !t {trace.requires_grad}) -> !t {
  %y = trace.sub %x, %x : !t
  trace.return %y : !t
}

// The halves' gradients are joined, not padded with zeros and added.
// CHECK-LABEL: @adjacent_slices_share_one_concat(
// CHECK:         bwd(
// CHECK:         trace.concat
// CHECK-NOT:     trace.concat
// CHECK:         trace.yield
trace.func @adjacent_slices_share_one_concat(%x: !t {trace.requires_grad}) -> tensor<2xf32> {
  %low = trace.slice %x dim 0 from 0 : !t -> tensor<2xf32>
  %high = trace.slice %x dim 0 from 2 : !t -> tensor<2xf32>
  %y = trace.sub %low, %high : tensor<2xf32>
  trace.return %y : tensor<2xf32>
}

// The second output reaches the first, and only through it the input.
// CHECK-LABEL: @output_that_feeds_an_output(
// CHECK:         reaches = [array<i64: 0>, array<i64: 1>]
// CHECK-SAME:    bwd(%[[OUTSIDE:[^:]+]]:
// CHECK:         trace.junction 0 of %{{.+}}, %[[OUTSIDE]]
trace.func @output_that_feeds_an_output(%x: !t {trace.requires_grad}) -> (!t, !t) {
  %y = trace.neg %x : !t
  %z = trace.neg %y : !t
  trace.return %y, %z : !t, !t
}

// CHECK-LABEL: @saved_intermediate_gets_a_cotangent_of_its_own(
// CHECK:         bwd(%[[SAVED:[^:]+]]: tensor<4xf32>, %{{[^:]+}}: tensor<4xf32>, %[[SECOND:[^:]+]]: tensor<4xf32>)
// CHECK-NEXT:    trace.reentry %[[SAVED]] at 1
// CHECK:         trace.accumulate %[[SECOND]],
trace.func @saved_intermediate_gets_a_cotangent_of_its_own(%x: !t {trace.requires_grad}) -> !t {
  %negated = trace.neg %x : !t
  %y = trace.sin %negated : !t
  trace.return %y : !t
}

// CHECK-LABEL: @function_is_inlined_and_spliced(
// CHECK-SAME:    %[[X:[^:]+]]:
// CHECK-NEXT:    trace.round %[[X]]
// CHECK-NEXT:    trace.register_autograd {{.+}} bwd(%[[GRAD:.+]]: tensor<4xf32>)
// CHECK:         %[[USERS:.+]] = trace.tanh
// CHECK:         trace.gate %[[USERS]] : tensor<4xf32> if(%[[GRAD]] :
trace.func @function_is_inlined_and_spliced(%x: !t {trace.requires_grad}) -> !t {
  %y = trace.autograd_function_apply(%x) : (!t) -> !t
    fwd(%a: !t) {
      %b = trace.round %a : !t
      trace.yield %b : !t
    } bwd(%grad: !t) {
      %clipped = trace.tanh %grad : !t
      trace.yield %clipped : !t
    }
  trace.return %y : !t
}

// Only a backward that reaches the call fails, as in eager.
// CHECK-LABEL: @effectful_call_fails_late(
// CHECK:         bwd(
// CHECK:         trace.assert %{{.+}}, "cannot differentiate 'host', which runs outside the trace and has effects"
trace.func @effectful_call_fails_late(%x: !t {trace.requires_grad}) -> !t {
  %y = trace.opaque_call "host"(%x) : (!t) -> !t
  trace.return %y : !t
}
