// The structure of a trace, and the ops that say how gradients flow through it.
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/FunctionInterfaces.td"
include "trace/Dialect/Base.td"

def Trace_FuncOp : Trace_Op<"func", [FunctionOpInterface, IsolatedFromAbove]> {
  let summary = "A trace: a straight-line tensor program";
  let description = [{
    Arguments are tensors, or `index` values that give a symbol its value.

    | Attribute | On | Meaning |
    |---|---|---|
    | `trace.requires_grad` | argument | Gradients are taken for it |
    | `trace.strides` | both | Its layout; contiguous if absent |
    | `trace.size` | `index` argument | The size that it equals |
    | `trace.saved` | both | Eager saves it, so it is version-checked and the backward may read it |
    | `trace.live` | argument | A backward region reads it as it is by then |
    | `trace.unversioned` | argument | Writing it leaves its version counter alone |
    | `trace.writes` | result | It overwrites that argument instead of being returned |
    | `trace.hints` | the op | Typical values of the symbols, which guide scheduling only |
    | `trace.derived` | the op | A list of `#trace.derived`: symbols that no argument gives, such as `s0 / 2` |
    | `trace.gradients` | the op | It is a backward: a result may have other strides, or be an unsaved argument |

    ```mlir
    trace.func @square(%x: tensor<?x4xf32> {trace.requires_grad}) -> tensor<?x4xf32> {
      %y = trace.mul %x, %x : tensor<?x4xf32>
      trace.return %y : tensor<?x4xf32>
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<FunctionType>:$function_type,
                       OptionalAttr<DictArrayAttr>:$arg_attrs,
                       OptionalAttr<DictArrayAttr>:$res_attrs);
  let regions = (region SizedRegion<1>:$body);
  let builders = [OpBuilder<(ins "::llvm::StringRef":$name, "::mlir::FunctionType":$type)>];
  let extraClassDeclaration = [{
    ::llvm::ArrayRef<::mlir::Type> getArgumentTypes() { return getFunctionType().getInputs(); }
    ::llvm::ArrayRef<::mlir::Type> getResultTypes() { return getFunctionType().getResults(); }
    ::mlir::Region *getCallableRegion() { return &getBody(); }
    /// Makes the function type agree with the block's arguments and the returned values.
    void updateType();
  }];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

class Trace_TerminatorOp<string mnemonic, list<Trait> traits>
    : Trace_Op<mnemonic, traits # [Pure, Terminator]> {
  let arguments = (ins Variadic<Trace_TensorOrNone>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Trace_ReturnOp : Trace_TerminatorOp<"return", [HasParent<"FuncOp">]> {
  let summary = "Return a trace's results";
  let description = [{
    The values have the trace's result types.

    ```mlir
    trace.func @identity(%x: tensor<4xf32>) -> tensor<4xf32> {
      trace.return %x : tensor<4xf32>
    }
    ```
  }];
}

def Trace_YieldOp : Trace_TerminatorOp<"yield",
    [ParentOneOf<["ApplyOp", "HookOp", "RegisterAutogradOp", "KernelOp"]>]> {
  let summary = "End a region";
  let description = [{ The op that holds the region says what the values mean. }];
}

def Trace_NoneOp : Trace_Op<"none", [Pure]> {
  let summary = "The gradient that does not exist";
  let description = [{
    Python's `None`. Unlike zeros, it leaves everything upstream without a gradient.

    ```mlir
    %none = trace.none
    ```
  }];
  let results = (outs NoneType:$result);
  let assemblyFormat = "attr-dict";
}

def Trace_ApplyOp : Trace_Op<"autograd_function_apply",
    [IsolatedFromAbove, Trace_AutogradEffect]> {
  let summary = "Apply a custom autograd Function";
  let description = [{
    `fwd` takes the operands, and yields the results followed by the values to
    save. `bwd` takes the saved values followed by a cotangent for each result,
    and yields a gradient or `trace.none` for each operand. It need not be the
    derivative of `fwd`. As in eager, it runs whenever the engine reaches it, with
    zeros for absent cotangents. With `skip_absent` they stay absent, and the ops
    that read them are skipped. Results listed in `non_differentiable` carry no
    gradient.

    ```mlir
    %y = trace.autograd_function_apply(%x) : (tensor<4xf32>) -> tensor<4xf32>
      fwd(%a: tensor<4xf32>) {
        %b = trace.round %a : tensor<4xf32>
        trace.yield %b : tensor<4xf32>
      } bwd(%grad: tensor<4xf32>) {
        trace.yield %grad : tensor<4xf32>
      }
    ```
  }];
  let arguments = (ins Variadic<Trace_Tensor>:$inputs,
                       DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$non_differentiable,
                       UnitAttr:$skip_absent);
  let results = (outs Variadic<Trace_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$fwd, SizedRegion<1>:$bwd);
  let assemblyFormat = [{
    `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)
    `fwd` `` custom<Body>($fwd) `bwd` `` custom<Body>($bwd)
  }];
  let extraClassDeclaration = [{
    /// The values of `fwd` that `bwd` receives.
    ::mlir::OperandRange getSaved();
  }];
  let hasRegionVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

def Trace_HookOp : Trace_Op<"hook",
    [IsolatedFromAbove, Trace_AutogradEffect, AllTypesMatch<["input", "result"]>]> {
  let summary = "An identity whose region rewrites a value's total gradient";
  let description = [{
    The region takes the gradient and the captured values, and yields the new
    gradient. A hook without a region only gives the value an identity that CSE
    cannot merge. A hook marked `chained` acts on the same tensor as the hook that
    defines its operand: it sees the gradient of all uses of either, after the
    hooks before it. A hook marked `in_place` acts on the tensor that its operand
    names, earlier uses included; `--trace-functionalize` turns it into a chain.

    ```mlir
    %y = trace.hook %x : tensor<4xf32> bwd(%grad: tensor<4xf32>) {
      %reversed = trace.neg %grad : tensor<4xf32>
      trace.yield %reversed : tensor<4xf32>
    }
    ```
  }];
  let arguments = (ins Trace_FloatTensor:$input, Variadic<Trace_Tensor>:$captures,
                       UnitAttr:$chained, UnitAttr:$in_place);
  let results = (outs Trace_FloatTensor:$result);
  let regions = (region MaxSizedRegion<1>:$bwd);
  let assemblyFormat = [{
    (`chained` $chained^)? (`in_place` $in_place^)? $input attr-dict `:` type($input)
    (`captures` `(` $captures^ `:` type($captures) `)`)? (`bwd` `` custom<Body>($bwd)^)?
  }];
  let hasRegionVerifier = 1;
}

def Trace_IndexLists : TypedArrayAttrBase<DenseI64ArrayAttr, "lists of indices">;

def Trace_RegisterAutogradOp : Trace_Op<"register_autograd",
    [IsolatedFromAbove, Trace_AutogradEffect, AttrSizedOperandSegments, HasParent<"FuncOp">,
     RangedTypesMatchWith<"results have the outputs' types", "outputs", "results", "$_self">]> {
  let summary = "Hand outputs to PyTorch's autograd engine, with their backward";
  let description = [{
    `inputs` are the trace's differentiable arguments. The region takes the
    `saved` values, a cotangent for each output, and then one for each saved
    intermediate that a second derivative can reach. It yields a gradient or
    `trace.none` for each input. Any cotangent may turn out to be absent, and an
    op that reads an absent value is skipped.

    `reaches` says where autograd has an edge; without it, from every output to
    every input. For each cotangent it lists *targets*, which number the inputs and
    then the outputs. The numbers after those stand for the lists in `bundles`, so
    that a deep trace's intermediates can share theirs. `reaches` may instead be a
    matrix of `i1`, with a row for each cotangent and a column for each target.

    ```mlir
    %y = trace.exp %x : tensor<4xf32>
    %z = trace.register_autograd outputs(%y : tensor<4xf32>) inputs(%x : tensor<4xf32>)
      saved(%y : tensor<4xf32>) bwd(%e: tensor<4xf32>, %grad: tensor<4xf32>) {
        %dx = trace.mul %grad, %e : tensor<4xf32>
        trace.yield %dx : tensor<4xf32>
      }
    ```
  }];
  let arguments = (ins Variadic<Trace_FloatTensor>:$outputs, Variadic<Trace_FloatTensor>:$inputs,
                       Variadic<Trace_Tensor>:$saved,
                       OptionalAttr<AnyAttrOf<[Trace_IndexLists, AnyIntElementsAttr]>>:$reaches,
                       OptionalAttr<Trace_IndexLists>:$bundles);
  let results = (outs Variadic<Trace_FloatTensor>:$results);
  let regions = (region MaxSizedRegion<1>:$bwd);
  let assemblyFormat = [{
    `outputs` `(` $outputs `:` type($outputs) `)` `inputs` `(` $inputs `:` type($inputs) `)`
    (`saved` `(` $saved^ `:` type($saved) `)`)? attr-dict (`bwd` `` custom<Body>($bwd)^)?
  }];
  let hasRegionVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

def Trace_GradOp : Trace_Op<"grad", [Trace_AutogradEffect, AttrSizedOperandSegments,
    HasParent<"FuncOp">,
    RangedTypesMatchWith<"cotangents have the outputs' types", "outputs", "cotangents", "$_self">,
    RangedTypesMatchWith<"results have the inputs' types", "inputs", "results", "$_self">]> {
  let summary = "Gradients of some values with respect to earlier ones";
  let description = [{
    `torch.autograd.grad` inside a trace, through Functions and hooks. An input
    that no gradient reaches gets zeros. The results are differentiable.

    ```mlir
    %y = trace.sin %x : tensor<4xf32>
    %dx = trace.grad outputs(%y : tensor<4xf32>) cotangents(%w : tensor<4xf32>)
        inputs(%x : tensor<4xf32>)
    ```
  }];
  let arguments = (ins Variadic<Trace_FloatTensor>:$outputs,
                       Variadic<Trace_FloatTensor>:$cotangents, Variadic<Trace_FloatTensor>:$inputs);
  let results = (outs Variadic<Trace_FloatTensor>:$results);
  let assemblyFormat = [{
    `outputs` `(` $outputs `:` type($outputs) `)`
    `cotangents` `(` $cotangents `:` type($cotangents) `)`
    `inputs` `(` $inputs `:` type($inputs) `)` attr-dict
  }];
}

def Trace_DetachOp : Trace_Op<"detach", [Pure, SameOperandsAndResultType]> {
  let summary = "An identity that passes no gradient";
  let description = [{
    ```mlir
    %y = trace.detach %x : tensor<4xf32>
    ```
  }];
  let arguments = (ins Trace_Tensor:$input);
  let results = (outs Trace_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Trace_WithEdgeOp : Trace_Op<"with_edge", [Pure, SameOperandsAndResultType]> {
  let summary = "One tensor's values with another's history";
  let description = [{
    Equals `value`, and sends its whole gradient to `edge`. It is what a tensor
    becomes when it is updated under `no_grad`.

    With `flat`, that gradient has a derivative of zeros by `edge`, rather than
    none, as a pool's has in eager. `edge` is not saved for it.

    ```mlir
    %y = trace.with_edge %x, %w : tensor<4xf32>
    ```
  }];
  let arguments = (ins Trace_Tensor:$value, Trace_Tensor:$edge, UnitAttr:$flat);
  let results = (outs Trace_Tensor:$result);
  let assemblyFormat = "$value `,` $edge attr-dict `:` type($result)";
}

def Trace_AccumulateOp : Trace_Op<"accumulate", [Pure, SameOperandsAndResultType]> {
  let summary = "Sum the gradients that are present";
  let description = [{
    Absent operands are left out. The result is absent if they all are.

    ```mlir
    %y = trace.accumulate %x, %w : tensor<4xf32>
    ```
  }];
  let arguments = (ins Variadic<Trace_FloatTensor>:$terms);
  let results = (outs Trace_FloatTensor:$result);
  let assemblyFormat = "$terms attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Trace_GateOp : Trace_Op<"gate", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "A value that is present exactly when some cotangent is";
  let description = [{
    Present if one of `cotangents` is, or if the engine runs one of the sources
    (the region's cotangents) that `reached_from` lists; but not if it needs none
    of the targets that `feeds` lists. It is then `value`, or zeros if that is
    absent.

    ```mlir
    %y = trace.gate %x : tensor<4xf32> if(%x, %w : tensor<4xf32>, tensor<4xf32>)
    ```
  }];
  let arguments = (ins Trace_Tensor:$value, Variadic<Trace_Tensor>:$cotangents,
                       OptionalAttr<DenseI64ArrayAttr>:$feeds,
                       OptionalAttr<DenseI64ArrayAttr>:$reached_from);
  let results = (outs Trace_Tensor:$result);
  let assemblyFormat = [{
    $value `:` type($value) `if` `(` $cotangents `:` type($cotangents) `)` attr-dict
  }];
  let hasFolder = 1;
}

def Trace_JunctionOp : Trace_Op<"junction", [Trace_AutogradEffect, SameOperandsAndResultType]> {
  let summary = "Where an output's gradient from inside the trace meets the caller's";
  let description = [{
    The sum of those that are present. If the caller observes the output's
    gradient, with a hook for instance, `inside` is handed to the engine instead,
    and comes back as part of `outside`.

    ```mlir
    %y = trace.junction 0 of %x, %w : tensor<4xf32>
    ```
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$output, Trace_FloatTensor:$inside,
                       Trace_FloatTensor:$outside);
  let results = (outs Trace_FloatTensor:$result);
  let assemblyFormat = "$output `of` $inside `,` $outside attr-dict `:` type($result)";
}

def Trace_ReentryOp : Trace_Op<"reentry", [Pure, SameOperandsAndResultType]> {
  let summary = "Mark a forward value that a second derivative can reach";
  let description = [{
    An identity. When the backward is itself differentiated, the value's gradient
    comes back into it as cotangent number `source`.

    ```mlir
    %y = trace.reentry %x at 1 : tensor<4xf32>
    ```
  }];
  let arguments = (ins Trace_FloatTensor:$input, ConfinedAttr<I64Attr, [IntNonNegative]>:$source);
  let results = (outs Trace_FloatTensor:$result);
  let assemblyFormat = "$input `at` $source attr-dict `:` type($result)";
}
