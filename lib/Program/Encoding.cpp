#include "trace/Program/Encoding.h"

#include <cstring>

namespace trace {
namespace encoding {

/// Each is a coefficient, and the symbols that it multiplies.
using Terms = std::vector<std::pair<int64_t, std::vector<unsigned>>>;

// Seven bits to a byte, lowest first. The eighth says that more follow.
void Writer::writeNumber(uint64_t number) {
  for (; number >= 0x80; number >>= 7)
    bytes += char(number | 0x80);
  bytes += char(number);
}

uint64_t Reader::readNumber() {
  uint64_t number = 0;
  for (unsigned shift = 0;; shift += 7) {
    require(!rest.empty() && shift < 64, "a number has no end");
    const auto byte = uint8_t(rest.front());
    rest.remove_prefix(1);
    number |= uint64_t(byte & 0x7f) << shift;
    if (byte < 0x80)
      return number;
  }
}

void Writer::writeSize(const Size &size) {
  Terms terms;
  auto startTerm = [&](int64_t coefficient) {
    terms.push_back({coefficient, {}});
    return 0;
  };
  auto addFactor = [&](unsigned symbol) {
    terms.back().second.push_back(symbol);
    return 0;
  };
  size.fold(startTerm, addFactor);
  write(terms);
}

Size Reader::readSize() {
  Size size;
  for (const auto &[coefficient, symbols] : make<Terms>()) {
    constexpr size_t highestDegree = 4096;
    require(symbols.size() <= highestDegree, "a size has too many factors");
    Size term = coefficient;
    for (const unsigned symbol : symbols)
      term *= Size::symbol(symbol);
    size += term;
  }
  return size;
}

size_t Reader::readLength() {
  const uint64_t length = readNumber();
  require(length <= rest.size(), "a list is longer than the file");
  return length;
}

size_t Reader::readAtMost(size_t known) {
  const uint64_t count = readNumber();
  if (count > known)
    throw LoadError("it was saved by a newer Trace; upgrade, or save it again with this one");
  return count;
}

void Reader::require(bool holds, const char *otherwise) {
  if (!holds)
    throw LoadError(std::string("it is damaged: ") + otherwise);
}

} // namespace encoding

namespace {

constexpr std::string_view signature = "\x89TRACE\r\n";

struct [[gnu::packed]] Header {
  uint32_t version;
  uint64_t checksum;
};

/// FNV-1a. It finds accidents, and is no defence against someone who can write the file.
uint64_t checksumOf(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes)
    hash = (hash ^ uint8_t(byte)) * 0x100000001b3;
  return hash;
}

} // namespace

std::string seal(std::string_view contents) {
  const Header header{formatVersion, checksumOf(contents)};
  std::string file(signature);
  file.append(reinterpret_cast<const char *>(&header), sizeof header).append(contents);
  return file;
}

bool isSealed(std::string_view file) { return file.starts_with(signature); }

std::string_view unseal(std::string_view file) {
  if (!isSealed(file))
    throw LoadError("it is not a program that Trace saved");
  file.remove_prefix(signature.size());
  Header header{};
  encoding::Reader::require(file.size() >= sizeof header, "it ends inside its header");
  std::memcpy(&header, file.data(), sizeof header);
  file.remove_prefix(sizeof header);
  if (header.version != formatVersion)
    throw LoadError("it has format version " + std::to_string(header.version) +
                    ", but this Trace reads version " + std::to_string(formatVersion));
  encoding::Reader::require(checksumOf(file) == header.checksum, "its checksum does not match");
  return file;
}

} // namespace trace
