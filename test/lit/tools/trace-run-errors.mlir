// RUN: not trace-run %s --input '[300, 1.5]' --cotangent 1 --size s2=1 2>&1 | FileCheck %s

!t = tensor<?xf32>

// CHECK: .mlir:[[@LINE+1]]: error: argument 0: expected sizes [3], but got [2]
trace.func @sizes(%x: tensor<3xf32>) { trace.return }

// CHECK: error: argument 0: expected sizes [s0, s1], but got [2]
trace.func @rank(%x: tensor<?x?xf32>) { trace.return }

// CHECK: error: argument 0: expected an integer from -128 to 127, but got 300
trace.func @range(%x: tensor<2xi8>) { trace.return }

// CHECK: error: argument 0: expected an integer from {{.+}}, but got 1.5
trace.func @fraction(%x: tensor<2xi32>) { trace.return }

// CHECK: error: argument 0: dimension 0 has stride 0, so its values must be equal
trace.func @broadcast(%x: !t {trace.strides = #trace.sizes<[0]>}) { trace.return }

// CHECK: error: argument 1: nothing fixes s1; add --size s1=N
trace.func @symbol(%x: !t, %w: tensor<?x?xf32>) { trace.return }

// CHECK: error: argument 1: s0 - 3 is negative: -1
trace.func @negative(%x: !t, %w: tensor<?xf32, #trace.sizes<[s0 - 3]>>) { trace.return }

// CHECK: error: argument 0: expected sizes [1], but got [2]
trace.func @contradicts_the_option(%x: tensor<?xf32, #trace.sizes<[s2]>>) { trace.return }

// CHECK: error: got 1 values of --input, but the number of arguments is 0
trace.func @no_arguments() { trace.return }

// CHECK: error: got 1 values of --cotangent, but the number of differentiable results is 0
trace.func @no_results(%x: !t) { trace.return }

// DEFINE: %{double} = not trace-run %{examples}/double.mlir
// RUN: %{double} --input '[[1, 2], [3]]' 2>&1 | FileCheck %s --check-prefix=RAGGED
// RAGGED: error: argument 0: expected a list of 2 like the ones before it, but got [3]

// RUN: %{double} --input '[[1, 2]]' --cotangent '[1 2]' 2>&1 | FileCheck %s --check-prefix=JSON
// JSON: error: cotangent 0: expected a JSON number or list, but got '[1 2]'

// RUN: %{double} --input '[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=DEEP
// DEEP: error: argument 0: lists nest more than 64 deep

// RUN: %{double} --size rows=2 2>&1 | FileCheck %s --check-prefix=SIZE
// SIZE: error: --size takes a symbol and a count, as in s0=8, but got 'rows=2'

// RUN: %{double} --entry triple 2>&1 | FileCheck %s --check-prefix=ENTRY
// ENTRY: error: {{.+}}double.mlir has no trace @triple, only @double

// RUN: %{double} --size s0=1 --cpu abacus 2>&1 | FileCheck %s --check-prefix=CPU
// CPU: error: 'abacus' is not a CPU that LLVM knows; it knows {{.*}}x86-64-v3

// RUN: %{double} --size s0=1 --passes polish 2>&1 | FileCheck %s --check-prefix=PASSES
// PASSES: 'polish' does not refer to a registered pass
// PASSES: the passes and their options' defaults are:
// PASSES: trace-autocast{{[{][a-z]+=}}
// PASSES: trace-check-finite

// RUN: env CUDA_VISIBLE_DEVICES= %{double} --device cuda 2>&1 | FileCheck %s --check-prefix=GPU
// GPU: error: running on cuda needs a {{GPU|PyTorch with CUDA}}

// RUN: echo 'trace.func @f() { trace.retrun }' | not trace-run - 2>&1 | FileCheck %s --check-prefix=SYNTAX
// SYNTAX: <stdin>:1:19: error: custom op 'trace.retrun' is unknown

// RUN: echo | not trace-run - 2>&1 | FileCheck %s --check-prefix=BLANK
// BLANK: error: <stdin> holds no 'trace.func'
