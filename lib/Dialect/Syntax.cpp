#include "Syntax.h"

#include <charconv>
#include <cmath>

using namespace mlir;

namespace trace {
namespace {

constexpr unsigned maxSymbols = 1024, maxFactors = 64;

ParseResult parseFactor(AsmParser &parser, Size &factor) {
  int64_t number = 0;
  if (OptionalParseResult parsed = parser.parseOptionalInteger(number); parsed.has_value()) {
    factor = number;
    return *parsed;
  }
  SMLoc location = parser.getCurrentLocation();
  StringRef name;
  unsigned index = 0;
  if (parser.parseOptionalKeyword(&name) || !name.consume_front("s") ||
      name.getAsInteger(10, index) || index >= maxSymbols)
    return parser.emitError(location)
           << "expected an integer or a symbol from s0 to s" << maxSymbols - 1;
  factor = Size::symbol(index);
  return success();
}

ParseResult parseArgument(OpAsmParser &parser,
                          SmallVectorImpl<OpAsmParser::UnresolvedOperand> &operands,
                          Attribute &argument, unsigned depth);

ParseResult parseList(OpAsmParser &parser, AsmParser::Delimiter delimiter,
                      SmallVectorImpl<OpAsmParser::UnresolvedOperand> &operands, ArrayAttr &list,
                      unsigned depth) {
  if (depth > maxListDepth)
    return parser.emitError(parser.getCurrentLocation())
           << "lists nest more than " << maxListDepth << " deep";
  SmallVector<Attribute> items;
  if (parser.parseCommaSeparatedList(delimiter, [&] {
        return parseArgument(parser, operands, items.emplace_back(), depth + 1);
      }))
    return failure();
  list = parser.getBuilder().getArrayAttr(items);
  return success();
}

ParseResult parseArgument(OpAsmParser &parser,
                          SmallVectorImpl<OpAsmParser::UnresolvedOperand> &operands,
                          Attribute &argument, unsigned depth) {
  Builder &builder = parser.getBuilder();
  // The parser cannot look ahead, but the first character decides.
  const char next = *parser.getCurrentLocation().getPointer();
  if (next == '%') {
    argument = OperandAttr::get(builder.getContext(), operands.size());
    return parser.parseOperand(operands.emplace_back());
  }
  if (next == '[') {
    ArrayAttr list;
    ParseResult result = parseList(parser, AsmParser::Delimiter::Square, operands, list, depth);
    argument = list;
    return result;
  }
  if (next == '"' || next == '#' || next == 't' || next == 'f')
    return parser.parseAttribute(argument);
  if (succeeded(parser.parseOptionalKeyword("none"))) {
    argument = builder.getUnitAttr();
    return success();
  }
  return parseNumber(parser, argument);
}

void printArgument(OpAsmPrinter &printer, OperandRange operands, Attribute argument) {
  if (auto operand = dyn_cast<OperandAttr>(argument)) {
    printer << operands[operand.getIndex()];
  } else if (auto list = dyn_cast<ArrayAttr>(argument)) {
    printer << '[';
    llvm::interleaveComma(list, printer,
                          [&](Attribute item) { printArgument(printer, operands, item); });
    printer << ']';
  } else if (isa<UnitAttr>(argument)) {
    printer << "none";
  } else if (isa<IntegerAttr, FloatAttr>(argument) && !isa<BoolAttr>(argument)) {
    printNumber(printer, nullptr, argument);
  } else {
    printer << argument;
  }
}

} // namespace

ParseResult parsePolynomial(AsmParser &parser, Size &size) {
  const SMLoc location = parser.getCurrentLocation();
  size = 0;
  bool negative = succeeded(parser.parseOptionalMinus());
  do {
    Size term = negative ? -1 : 1;
    unsigned factors = 0;
    do {
      if (++factors > maxFactors)
        return parser.emitError(location) << "a term has more than " << maxFactors << " factors";
      Size factor;
      if (parseFactor(parser, factor))
        return failure();
      term *= factor;
    } while (succeeded(parser.parseOptionalStar()));
    size += term;
    if (size.termCount() > maxTerms)
      return parser.emitError(location) << "a size has more than " << maxTerms << " terms";
    negative = succeeded(parser.parseOptionalMinus());
  } while (negative || succeeded(parser.parseOptionalPlus()));
  return success();
}

void printPolynomial(AsmPrinter &printer, const Size &size) { printer << size.str(); }

ParseResult parsePolynomials(AsmParser &parser, Sizes &sizes) {
  return parser.parseCommaSeparatedList(
      AsmParser::Delimiter::Square, [&] { return parsePolynomial(parser, sizes.emplace_back()); });
}

void printPolynomials(AsmPrinter &printer, const Sizes &sizes) { printer << str(sizes); }

ParseResult parseBareSize(AsmParser &parser, SizeAttr &size) {
  Size value;
  ParseResult result = parsePolynomial(parser, value);
  size = SizeAttr::get(parser.getContext(), value);
  return result;
}

void printBareSize(AsmPrinter &printer, Operation *, SizeAttr size) {
  printPolynomial(printer, size.getValue());
}

ParseResult parseBareSizes(AsmParser &parser, SizesAttr &sizes) {
  Sizes values;
  ParseResult result = parsePolynomials(parser, values);
  sizes = SizesAttr::get(parser.getContext(), values);
  return result;
}

void printBareSizes(AsmPrinter &printer, Operation *, SizesAttr sizes) {
  printPolynomials(printer, sizes.getValues());
}

ParseResult parseNumber(AsmParser &parser, Attribute &number) {
  Builder &builder = parser.getBuilder();
  const bool negative = succeeded(parser.parseOptionalMinus());
  const SMLoc location = parser.getCurrentLocation();
  APInt integer;
  if (llvm::isDigit(*location.getPointer())) {
    if (OptionalParseResult parsed = parser.parseOptionalInteger(integer); parsed.has_value()) {
      integer = integer.sext(integer.getBitWidth() + 1);
      if (negative)
        integer.negate();
      if (failed(*parsed) || !integer.isSignedIntN(64))
        return parser.emitError(location, "expected an integer that fits in 64 bits");
      number = builder.getI64IntegerAttr(integer.getSExtValue());
      return success();
    }
  }
  double real = 0;
  if (succeeded(parser.parseOptionalKeyword("inf")))
    real = INFINITY;
  else if (succeeded(parser.parseOptionalKeyword("nan")))
    real = NAN;
  else if (parser.parseFloat(real))
    return failure();
  number = builder.getF64FloatAttr(negative ? -real : real);
  return success();
}

void printNumber(AsmPrinter &printer, Operation *, Attribute number) {
  if (auto integer = dyn_cast<IntegerAttr>(number)) {
    printer << integer.getValue().getSExtValue();
    return;
  }
  const double real = cast<FloatAttr>(number).getValueAsDouble();
  std::array<char, 32> digits;
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), real).ptr);
  // MLIR's float literals need a point.
  if (std::isfinite(real) && text.find('.') == std::string::npos)
    text.insert(std::min(text.find('e'), text.size()), ".0");
  printer << text;
}

ParseResult parseBody(OpAsmParser &parser, Region &region) {
  SmallVector<OpAsmParser::Argument> arguments;
  return failure(
      parser.parseArgumentList(arguments, AsmParser::Delimiter::Paren, /*allowType=*/true) ||
      parser.parseRegion(region, arguments, /*enableNameShadowing=*/true));
}

void printBody(OpAsmPrinter &printer, Operation *, Region &region) {
  printer << '(';
  llvm::interleaveComma(region.getArguments(), printer,
                        [&](BlockArgument argument) { printer.printRegionArgument(argument); });
  printer << ") ";
  printer.printRegion(region, /*printEntryBlockArgs=*/false);
}

ParseResult parseArguments(OpAsmParser &parser,
                           SmallVectorImpl<OpAsmParser::UnresolvedOperand> &operands,
                           ArrayAttr &arguments) {
  return parseList(parser, AsmParser::Delimiter::Paren, operands, arguments, 0);
}

void printArguments(OpAsmPrinter &printer, Operation *, OperandRange operands,
                    ArrayAttr arguments) {
  printer << '(';
  llvm::interleaveComma(arguments, printer,
                        [&](Attribute item) { printArgument(printer, operands, item); });
  printer << ')';
}

Attribute AccessAttr::parse(AsmParser &parser, Type) {
  unsigned buffer = 0;
  Size offset;
  Sizes strides;
  if (parser.parseLess() || parser.parseInteger(buffer) || parser.parseKeyword("at") ||
      parsePolynomial(parser, offset) || parser.parseKeyword("strides") ||
      parsePolynomials(parser, strides))
    return {};
  const bool partial = succeeded(parser.parseOptionalKeyword("partial"));
  if (parser.parseGreater())
    return {};
  return get(parser.getContext(), buffer, strides, offset, partial);
}

void AccessAttr::print(AsmPrinter &printer) const {
  printer << '<' << getBuffer() << " at " << getOffset().str() << " strides " << str(getStrides())
          << (getPartial() ? " partial>" : ">");
}

} // namespace trace
