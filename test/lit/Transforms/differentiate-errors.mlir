// RUN: trace-opt %s --trace-differentiate --split-input-file --verify-diagnostics

!t = tensor<4xf32>
trace.func @aten_call(%x: !t) {
  // expected-error @below {{must be decomposed first; run --trace-decompose}}
  %y = trace.aten "aten::neg"(%x) : (!t) -> !t
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @store(%x: !t) {
  // expected-error @below {{must be functionalized first; run --trace-functionalize}}
  trace.store %x into %x : !t
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @in_place_hook(%x: !t) {
  // expected-error @below {{must be functionalized first; run --trace-functionalize}}
  %y = trace.hook in_place %x : !t
  trace.return
}

// -----

!t = tensor<4xf32>
trace.func @no_rule(%x: !t {trace.requires_grad}) -> !t {
  // expected-error @below {{'trace.view' has no derivative}}
  %y = trace.view %x at 0 strides [1] : !t -> !t
  trace.return %y : !t
}

// -----

!t = tensor<4xf32>
trace.func @grad_through_a_store(%x: !t, %buffer: !t) -> !t {
  // expected-error @below {{a backward that overwrites an argument cannot run inside the trace}}
  %y = trace.hook %x : !t captures(%buffer : !t) bwd(%grad: !t, %kept: !t) {
    trace.store %grad into %kept : !t
    trace.yield %grad : !t
  }
  %dx = trace.grad outputs(%y : !t) cotangents(%x : !t) inputs(%x : !t)
  trace.return %dx : !t
}

// -----

!t = tensor<4xf32>
trace.func @junction_in_a_hook(%x: !t {trace.requires_grad}) -> !t {
  // expected-error @below {{holds a 'trace.junction' that has a meaning only in a 'trace.register_autograd'}}
  %y = trace.hook %x : !t bwd(%grad: !t) {
    %total = trace.junction 7 of %grad, %grad : !t
    trace.yield %total : !t
  }
  trace.return %y : !t
}
