// RUN: trace-opt %s --split-input-file --verify-diagnostics

!t = tensor<4xf32>
trace.func @region_without_yield(%x: !t) {
  // expected-error @below {{expects its regions to end with 'trace.yield'}}
  %y = trace.autograd_function_apply(%x) : (!t) -> !t
    fwd(%a: !t) { llvm.unreachable }
    bwd(%grad: !t) { trace.yield %grad : !t }
  trace.return
}

// -----

!t = tensor<4xf32>
!d = tensor<4xf64>
trace.func @fwd_arguments(%x: !t) {
  // expected-error @below {{expects the arguments of 'fwd' to be ('tensor<4xf32>'), but got ('tensor<4xf64>')}}
  %y = trace.autograd_function_apply(%x) : (!t) -> !t
    fwd(%a: !d) { trace.yield %a : !d }
    bwd(%grad: !t) { trace.yield %grad : !t }
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @fwd_results(%x: !t) {
  // expected-error @below {{expects the results that 'fwd' yields to be ('tensor<4xf32>'), but got ()}}
  %y = trace.autograd_function_apply(%x) : (!t) -> !t
    fwd(%a: !t) { trace.yield }
    bwd(%grad: !t) { trace.yield %grad : !t }
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @saves_none(%x: !t) {
  // expected-error @below {{cannot save none}}
  %y = trace.autograd_function_apply(%x) : (!t) -> !t
    fwd(%a: !t) {
      %none = trace.none
      trace.yield %a, %none : !t, none
    }
    bwd(%grad: !t) { trace.yield %grad : !t }
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @bwd_omits_a_saved_value(%x: !t) {
  // expected-error @below {{expects the saved values and cotangents of 'bwd' to be ('tensor<4xf32>', 'tensor<4xf32>'), but got ('tensor<4xf32>')}}
  %y = trace.autograd_function_apply(%x) : (!t) -> !t
    fwd(%a: !t) { trace.yield %a, %a : !t, !t }
    bwd(%grad: !t) { trace.yield %grad : !t }
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @non_differentiable(%x: !t) {
  // expected-error @below {{expects 'non_differentiable' to be in [0, 1), but got 1}}
  %y = trace.autograd_function_apply(%x) {non_differentiable = array<i64: 1>} : (!t) -> !t
    fwd(%a: !t) { trace.yield %a : !t }
    bwd(%grad: !t) { trace.yield %grad : !t }
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @gradient_count(%x: !t) {
  // expected-error @below {{expects 'bwd' to yield 1 gradients, one for each input, but it yields 2}}
  %y = trace.autograd_function_apply(%x) : (!t) -> !t
    fwd(%a: !t) { trace.yield %a : !t }
    bwd(%grad: !t) { trace.yield %grad, %grad : !t, !t }
  trace.return
}

// -----

!t = tensor<4xf32>
!d = tensor<4xf64>
trace.func @gradient_type(%x: !t) {
  // expected-error @below {{expects gradient 0 to be none or 'tensor<4xf32>', but got 'tensor<4xf64>'}}
  %y = trace.autograd_function_apply(%x) : (!t) -> !t
    fwd(%a: !t) { trace.yield %a : !t }
    bwd(%grad: !t) {
      %wide = trace.cast %grad : !t -> !d
      // expected-note @below {{yielded here}}
      trace.yield %wide : !d
    }
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @region_reads_from_outside(%x: !t) {
  %y = trace.hook %x : !t bwd(%grad: !t) {
    // expected-error @below {{use of undeclared SSA value name}}
    trace.yield %x : !t
  }
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @chained_to_nothing(%x: !t) {
  // expected-error @below {{is chained, so its operand must come from another hook}}
  %y = trace.hook chained %x : !t
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @hook_omits_a_capture(%x: !t) {
  // expected-error @below {{expects the gradient and captures of 'bwd' to be ('tensor<4xf32>', 'tensor<4xf32>'), but got ('tensor<4xf32>')}}
  %y = trace.hook %x : !t captures(%x : !t) bwd(%grad: !t) { trace.yield %grad : !t }
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @hook_yields_none(%x: !t) {
  // expected-error @below {{expects what 'bwd' yields to be ('tensor<4xf32>'), but got ('none')}}
  %y = trace.hook %x : !t bwd(%grad: !t) {
    %none = trace.none
    trace.yield %none : none
  }
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @input_is_computed(%x: !t) -> !t {
  %e = trace.exp %x : !t
  // expected-error @below {{expects input 0 to be an argument of the trace}}
  %y = trace.register_autograd outputs(%e : !t) inputs(%e : !t)
  trace.return %y : !t
}

// -----

!t = tensor<4xf32>
trace.func @result_is_not_returned(%x: !t) {
  // expected-error @below {{expects result 0 to be returned once, and not used}}
  %y = trace.register_autograd outputs(%x : !t) inputs(%x : !t)
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @no_cotangent(%x: !t) -> !t {
  // expected-error @below {{expects the saved values and cotangents of 'bwd' to be ('tensor<4xf32>', 'tensor<4xf32>'), but got ('tensor<4xf32>')}}
  %y = trace.register_autograd outputs(%x : !t) inputs(%x : !t) saved(%x : !t)
    bwd(%a: !t) { trace.yield %a : !t }
  trace.return %y : !t
}

// -----

!t = tensor<4xf32>
trace.func @cotangent_is_no_tensor(%x: !t) -> !t {
  // expected-error @below {{expects every cotangent to be a trace tensor}}
  %y = trace.register_autograd outputs(%x : !t) inputs(%x : !t)
    bwd(%grad: !t, %extra: f32) { trace.yield %grad : !t }
  trace.return %y : !t
}

// -----

!t = tensor<4xf32>
trace.func @reaches_sizes(%x: !t) -> !t {
  // expected-error @below {{expects 'reaches' to be a 'tensor<1x2xi1>', but got 'tensor<1x1xi1>'}}
  %y = trace.register_autograd outputs(%x : !t) inputs(%x : !t)
    {reaches = dense<true> : tensor<1x1xi1>} bwd(%grad: !t) { trace.yield %grad : !t }
  trace.return %y : !t
}

// -----

!t = tensor<4xf32>
trace.func @registration_gradient_count(%x: !t) -> !t {
  // expected-error @below {{expects 'bwd' to yield 1 gradients, one for each input, but it yields 0}}
  %y = trace.register_autograd outputs(%x : !t) inputs(%x : !t) bwd(%grad: !t) { trace.yield }
  trace.return %y : !t
}

// -----

!t = tensor<4xf32>
trace.func @junction_output(%x: !t) -> !t {
  %y = trace.register_autograd outputs(%x : !t) inputs(%x : !t) bwd(%grad: !t) {
    // expected-error @below {{expects 'output' to be in [0, 1), but got 1}}
    %dx = trace.junction 1 of %grad, %grad : !t
    trace.yield %dx : !t
  }
  trace.return %y : !t
}

// -----

!t = tensor<4xf32>
trace.func @reentry_source(%x: !t) -> !t {
  %y = trace.register_autograd outputs(%x : !t) inputs(%x : !t) bwd(%grad: !t) {
    // expected-error @below {{expects 'source' to be in [0, 1), but got 1}}
    %dx = trace.reentry %grad at 1 : !t
    trace.yield %dx : !t
  }
  trace.return %y : !t
}

// -----

!t = tensor<4xf32>
trace.func @gate_feeds(%x: !t) -> !t {
  %y = trace.register_autograd outputs(%x : !t) inputs(%x : !t) bwd(%grad: !t) {
    // expected-error @below {{expects 'feeds' to be in [0, 2), but got 2}}
    %dx = trace.gate %grad : !t if(%grad : !t) {feeds = array<i64: 2>}
    trace.yield %dx : !t
  }
  trace.return %y : !t
}

// -----

!t = tensor<4xf32>
trace.func @gate_reached_from(%x: !t) -> !t {
  %y = trace.register_autograd outputs(%x : !t) inputs(%x : !t) bwd(%grad: !t) {
    // expected-error @below {{expects 'reached_from' to be in [0, 1), but got 2}}
    %dx = trace.gate %grad : !t if(%grad : !t) {reached_from = array<i64: 2>}
    trace.yield %dx : !t
  }
  trace.return %y : !t
}

// -----

!t = tensor<4xf32>
!d = tensor<4xf64>
trace.func @grad_cotangent_type(%x: !t, %w: !d) {
  // expected-error @below {{cotangents have the outputs' types}}
  %dx = trace.grad outputs(%x : !t) cotangents(%w : !d) inputs(%x : !t)
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @reaches_count(%x: !t) -> !t {
  // expected-error @below {{expects 1 lists in 'reaches', but got 0}}
  %y = trace.register_autograd outputs(%x : !t) inputs(%x : !t)
    {reaches = []} bwd(%grad: !t) { trace.yield %grad : !t }
  trace.return %y : !t
}

// -----

!t = tensor<4xf32>
trace.func @output_reaches_a_bundle(%x: !t) -> !t {
  // expected-error @below {{expects 'reaches' to be in [0, 2), but got 2}}
  %y = trace.register_autograd outputs(%x : !t) inputs(%x : !t)
    {reaches = [array<i64: 2>], bundles = [array<i64: 0>]} bwd(%grad: !t) { trace.yield %grad : !t }
  trace.return %y : !t
}

// -----

!t = tensor<4xf32>
trace.func @bundle_holds_itself(%x: !t) -> !t {
  // expected-error @below {{expects 'bundles' to be in [0, 2), but got 2}}
  %y = trace.register_autograd outputs(%x : !t) inputs(%x : !t)
    {bundles = [array<i64: 2>]} bwd(%grad: !t) { trace.yield %grad : !t }
  trace.return %y : !t
}
