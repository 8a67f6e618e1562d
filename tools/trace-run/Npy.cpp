#include "Npy.h"

#include "trace/Dialect/Types.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/raw_ostream.h"

#include <ATen/ops/empty.h>

namespace trace {
namespace {

using llvm::StringRef;

constexpr llvm::StringLiteral signature = "\x93NUMPY";
using Kind = std::pair<StringRef, at::ScalarType>;
constexpr std::array<Kind, 10> kinds = {{{"|b1", at::kBool},
                                         {"|u1", at::kByte},
                                         {"|i1", at::kChar},
                                         {"<i2", at::kShort},
                                         {"<i4", at::kInt},
                                         {"<i8", at::kLong},
                                         {"<u8", at::kUInt64},
                                         {"<f2", at::kHalf},
                                         {"<f4", at::kFloat},
                                         {"<f8", at::kDouble}}};

void require(bool holds, const llvm::Twine &otherwise) {
  if (!holds)
    throw std::invalid_argument(otherwise.str());
}

/// The group in `pattern`, after a key of the header, which is a Python dict.
StringRef field(StringRef header, const std::string &key, const std::string &pattern) {
  llvm::SmallVector<StringRef, 2> groups;
  require(llvm::Regex("'" + key + "': *" + pattern).match(header, &groups),
          "its header has no plain '" + key + "'");
  return groups[1];
}

at::Tensor parse(StringRef file) {
  require(file.consume_front(signature) && file.size() >= 6, "it is not a .npy file");
  const size_t start = file[0] == 1 ? 4 : 6;
  const size_t length = file[0] == 1 ? llvm::support::endian::read16le(file.data() + 2)
                                     : llvm::support::endian::read32le(file.data() + 2);
  const StringRef header = file.substr(start, length), data = file.substr(start + length);
  const StringRef name = field(header, "descr", "'([^']*)'");
  const auto *kind = std::ranges::find(kinds, name, &Kind::first);
  require(kind != kinds.end(), "it holds '" + name + "', which is no type that a trace has");

  std::vector<int64_t> sizes;
  uint64_t bytes = c10::elementSize(kind->second), span = bytes;
  for (const StringRef size : llvm::split(field(header, "shape", R"(\(([0-9, ]*)\))"), ',')) {
    if (size.trim().empty())
      continue;
    require(llvm::to_integer(size.trim(), sizes.emplace_back(), 10), "a size is out of range");
    bytes = llvm::SaturatingMultiply(bytes, uint64_t(sizes.back()));
    span = llvm::SaturatingMultiply<uint64_t>(span, std::max<int64_t>(sizes.back(), 1));
  }
  require(sizes.size() <= maxRank, "its rank is above " + llvm::Twine(maxRank));
  require(span <= INT64_MAX, "its sizes are out of range");
  require(bytes == data.size(), "its shape needs " + llvm::Twine(bytes) + " bytes, but it has " +
                                    llvm::Twine(data.size()));
  const bool isTransposed = field(header, "fortran_order", "(True|False)") == "True";
  std::vector<int64_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  if (isTransposed) {
    std::ranges::reverse(sizes);
    std::ranges::reverse(order);
  }
  const at::Tensor tensor = at::empty(sizes, kind->second == at::kBool ? at::kByte : kind->second);
  std::ranges::copy(data, static_cast<char *>(tensor.data_ptr()));
  return tensor.permute(order).to(kind->second);
}

} // namespace

at::Tensor readNpy(const std::string &path, ElementType type) {
  try {
    const auto file = llvm::MemoryBuffer::getFile(path);
    require(bool(file), file.getError().message());
    const at::Tensor given = parse((*file)->getBuffer());
    at::Tensor converted = given.to(scalarTypeOf(type));
    require(converted.is_floating_point() ||
                (converted.to(given.scalar_type()).equal(given) &&
                 converted.to(at::kDouble).equal(given.to(at::kDouble))),
            c10::str("its values do not fit ", converted.scalar_type()));
    return converted;
  } catch (const std::invalid_argument &error) {
    throw std::invalid_argument("cannot read '" + path + "': " + error.what());
  }
}

void writeNpy(const std::string &path, const at::Tensor &tensor) {
  const at::ScalarType type =
      tensor.scalar_type() == at::kBFloat16 ? at::kFloat : tensor.scalar_type();
  const at::Tensor values = tensor.detach().to(at::kCPU, type).contiguous();
  std::string header = "{'descr': '" + std::ranges::find(kinds, type, &Kind::second)->first.str() +
                       "', 'fortran_order': False, 'shape': (";
  for (const int64_t size : values.sizes())
    header += std::to_string(size) + ",";
  header += "), }";
  constexpr size_t alignment = 64, lead = signature.size() + 4;
  header.resize(llvm::alignTo(lead + header.size() + 1, alignment) - lead, ' ');
  header.back() = '\n';

  llvm::Error error = llvm::writeToOutput(path, [&](llvm::raw_ostream &file) {
    file << signature << '\1' << '\0' << char(header.size()) << char(header.size() >> 8) << header
         << StringRef(static_cast<const char *>(values.const_data_ptr()), values.nbytes());
    return llvm::Error::success();
  });
  if (error)
    throw std::runtime_error("cannot write " + llvm::toString(std::move(error)));
}

} // namespace trace
