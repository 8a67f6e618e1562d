trace_tablegen(TraceDialectGenerated Dialect Ops.td
  Dialect.h.inc=-gen-dialect-decls Dialect.cpp.inc=-gen-dialect-defs
  Enums.h.inc=-gen-enum-decls Enums.cpp.inc=-gen-enum-defs
  Attributes.h.inc=-gen-attrdef-decls Attributes.cpp.inc=-gen-attrdef-defs
  Ops.h.inc=-gen-op-decls Ops.cpp.inc=-gen-op-defs)

trace_compiler_layer(TraceDialect
  AutogradOps.cpp CallOps.cpp Dialect.cpp Expr.cpp FuncOp.cpp KernelOps.cpp Limits.cpp
  PrimitiveOps.cpp Syntax.cpp Types.cpp)
