// The custom directives of the dialect's assembly formats.
#pragma once

#include "trace/Dialect/Ops.h"

namespace trace {

mlir::ParseResult parsePolynomial(mlir::AsmParser &parser, Size &size);
void printPolynomial(mlir::AsmPrinter &printer, const Size &size);
mlir::ParseResult parsePolynomials(mlir::AsmParser &parser, Sizes &sizes);
void printPolynomials(mlir::AsmPrinter &printer, const Sizes &sizes);

mlir::ParseResult parseBareSize(mlir::AsmParser &parser, SizeAttr &size);
void printBareSize(mlir::AsmPrinter &printer, mlir::Operation *, SizeAttr size);
mlir::ParseResult parseBareSizes(mlir::AsmParser &parser, SizesAttr &sizes);
void printBareSizes(mlir::AsmPrinter &printer, mlir::Operation *, SizesAttr sizes);

/// An integer, a float, `inf`, `-inf` or `nan`.
mlir::ParseResult parseNumber(mlir::AsmParser &parser, mlir::Attribute &number);
void printNumber(mlir::AsmPrinter &printer, mlir::Operation *, mlir::Attribute number);

/// `(%argument: type, ...) { ops }`
mlir::ParseResult parseBody(mlir::OpAsmParser &parser, mlir::Region &region);
void printBody(mlir::OpAsmPrinter &printer, mlir::Operation *, mlir::Region &region);

constexpr unsigned maxListDepth = 8;
/// A call's arguments, in which operands stand among lists, numbers, sizes, strings and `none`.
mlir::ParseResult
parseArguments(mlir::OpAsmParser &parser,
               llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand> &operands,
               mlir::ArrayAttr &arguments);
void printArguments(mlir::OpAsmPrinter &printer, mlir::Operation *, mlir::OperandRange operands,
                    mlir::ArrayAttr arguments);

} // namespace trace
