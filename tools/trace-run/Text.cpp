#include "Text.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/JSON.h"

#include <ATen/ops/tensor.h>

namespace trace {
namespace {

namespace json = llvm::json;

const char *nameOf(at::ScalarType type) {
  constexpr std::array names = {"i1",  "ui8",  "i8",  "i16", "i32", "i64",
                                "f16", "bf16", "f32", "f64", "ui64"};
  size_t code = 0;
  while (scalarTypeOf(ElementType(code)) != type)
    ++code;
  return names[code];
}

[[noreturn]] void reject(const json::Value &value, const std::string &expected) {
  throw std::invalid_argument(llvm::formatv("expected {0}, but got {1}", expected, value));
}

double realOf(const json::Value &value) {
  if (const std::optional<double> number = value.getAsNumber())
    return *number;
  // JSON has no literals for these.
  if (value == "inf" || value == "-inf" || value == "nan")
    return std::stod(value.getAsString().value_or("").str());
  reject(value, "a number");
}

int64_t integerOf(const json::Value &value, at::ScalarType type) {
  if (const std::optional<bool> flag = value.getAsBoolean())
    return *flag ? 1 : 0;
  const std::optional<int64_t> number = value.getAsInteger();
  const int unusedBits = type == at::kBool ? 63 : 64 - 8 * int(c10::elementSize(type));
  const bool isSigned = c10::isSignedType(type);
  const uint64_t highest = UINT64_MAX >> (unusedBits + (isSigned ? 1 : 0));
  const int64_t lowest = isSigned ? -int64_t(highest) - 1 : 0;
  const std::optional<uint64_t> bits = number ? uint64_t(*number) : value.getAsUINT64();
  if (!bits || (number.value_or(0) < 0 ? int64_t(*bits) < lowest : *bits > highest))
    reject(value, c10::str("an integer from ", lowest, " to ", highest));
  return int64_t(*bits);
}

/// The JSON parser recurses without a limit.
void checkDepth(const std::string &text) {
  constexpr int deepest = 64;
  int depth = 0;
  for (const char c : text) {
    depth += int(c == '[' || c == '{') - int(c == ']' || c == '}');
    if (depth > deepest)
      throw std::invalid_argument(c10::str("lists nest more than ", deepest, " deep"));
  }
}

/// The sizes that the first item at each depth implies.
std::vector<int64_t> sizesOf(const json::Value &value) {
  std::vector<int64_t> sizes;
  for (const json::Array *list = value.getAsArray(); list;
       list = list->empty() ? nullptr : list->front().getAsArray())
    sizes.push_back(int64_t(list->size()));
  return sizes;
}

void forEachElement(const json::Value &value, c10::IntArrayRef sizes,
                    llvm::function_ref<void(const json::Value &)> visit) {
  if (sizes.empty())
    return visit(value);
  const json::Array *list = value.getAsArray();
  if (!list || int64_t(list->size()) != sizes.front())
    reject(value, c10::str("a list of ", sizes.front(), " like the ones before it"));
  for (const json::Value &item : *list)
    forEachElement(item, sizes.slice(1), visit);
}

void printElement(llvm::raw_ostream &out, const at::Scalar &element) {
  if (element.isBoolean())
    out << (element.toBool() ? "true" : "false");
  else if (element.type() == at::kUInt64)
    out << element.toUInt64();
  else if (!element.isFloatingPoint())
    out << element.toLong();
  else if (std::isnan(element.toDouble())) // whatever its sign
    out << "nan";
  else
    out << llvm::format("%.6g", element.toDouble());
}

/// With an `indent`, each innermost list gets a line of its own.
void printValues(llvm::raw_ostream &out, const at::Tensor &tensor, std::optional<size_t> indent) {
  if (tensor.dim() == 0)
    return printElement(out, tensor.item());
  constexpr int64_t longestShown = 8, shownAtEachEnd = 3;
  const std::optional<size_t> inner = indent ? std::optional(*indent + 1) : std::nullopt;
  const std::string separator = inner && tensor.dim() > 1 ? ",\n" + std::string(*inner, ' ') : ", ";
  const int64_t length = tensor.size(0);
  out << '[';
  for (int64_t index = 0; index < length; ++index) {
    out << (index > 0 ? separator : "");
    if (length > longestShown && index == shownAtEachEnd) {
      out << "..." << separator;
      index = length - shownAtEachEnd;
    }
    printValues(out, tensor.select(0, index), inner);
  }
  out << ']';
}

} // namespace

at::Tensor parseTensor(const std::string &text, ElementType type) {
  checkDepth(text);
  llvm::Expected<json::Value> parsed = json::parse(text);
  if (!parsed)
    throw std::invalid_argument("expected a JSON number or list, but got '" + text +
                                "': " + llvm::toString(parsed.takeError()));
  const at::ScalarType scalar = scalarTypeOf(type);
  const std::vector<int64_t> sizes = sizesOf(*parsed);
  auto collect = [&](auto convert, at::ScalarType wide) {
    std::vector<decltype(convert(*parsed))> elements;
    forEachElement(*parsed, sizes, [&](const json::Value &e) { elements.push_back(convert(e)); });
    return at::tensor(c10::ArrayRef(elements), wide).reshape(sizes).to(scalar);
  };
  if (c10::isFloatingType(scalar))
    return collect(realOf, at::kDouble);
  return collect([&](const json::Value &value) { return integerOf(value, scalar); }, at::kLong);
}

std::string describeType(const at::Tensor &tensor) {
  return c10::str(nameOf(tensor.scalar_type()), tensor.sizes());
}

std::string describeTensor(const at::Tensor &tensor) {
  if (!tensor.defined())
    return "none";
  const at::Tensor values = tensor.detach().cpu();
  auto print = [&](std::optional<size_t> indent) {
    std::string text;
    llvm::raw_string_ostream out(text);
    printValues(out, values, indent);
    return text;
  };
  constexpr size_t longestLine = 64, indent = 4;
  if (const std::string line = print(std::nullopt); line.size() <= longestLine || values.dim() < 2)
    return describeType(values) + " = " + line;
  return describeType(values) + " =\n" + std::string(indent, ' ') + print(indent);
}

} // namespace trace
