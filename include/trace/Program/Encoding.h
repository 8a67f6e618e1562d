// Programs as bytes, for the disk cache and for saved files.
//
// A struct is its number of fields and then each in order, and a variant is its index and then its
// value. So files stay readable when a field or an alternative is added last, if the field's
// default means what the file meant. Any other change needs a new `formatVersion`.
#pragma once

#include "trace/Program/Variants.h"

#include <bit>
#include <string_view>

namespace trace {

constexpr uint32_t formatVersion = 1;

/// Makes a struct encodable. It compiles only if it names as many fields as the struct has.
#define TRACE_FIELDS(Type, ...)                                                                    \
  template <class T>                                                                               \
    requires std::same_as<std::remove_const_t<T>, Type>                                            \
  auto fieldsOf(T &object) {                                                                       \
    auto &[__VA_ARGS__] = object;                                                                  \
    return std::tie(__VA_ARGS__);                                                                  \
  }

TRACE_FIELDS(TensorSpec, type, sizes, strides)
TRACE_FIELDS(Kernel, name, rows, extent, chunk, elements, workers, entry, entryOffset,
             threadsPerWorker, threadsPerBlock)
TRACE_FIELDS(CpuCode::Import, name, offset)
TRACE_FIELDS(CpuCode, bytes, imports, features, mapping)
TRACE_FIELDS(CallArgument::Operand, index)
TRACE_FIELDS(CallArgument, value)
TRACE_FIELDS(Allocate, spec)
TRACE_FIELDS(View, spec, offset)
TRACE_FIELDS(Launch, kernel, offsets)
TRACE_FIELDS(Matmul, spec)
TRACE_FIELDS(Seed, effect)
TRACE_FIELDS(DerivedSymbol, symbol, function, lhs, rhs)
TRACE_FIELDS(Assert, message, indexError)
TRACE_FIELDS(Call, name, opaque, arguments, results, mutated, pullbacks, wrt, effect)
TRACE_FIELDS(Instruction, action, operands, results, lastUses, location)
TRACE_FIELDS(Argument, tensor, size, requiresGrad, versionChecked, live, unversioned, edgeOfSource)
TRACE_FIELDS(Result, slot, spec, versionChecked, writes)
TRACE_FIELDS(BackwardRequest::Cotangent, order, broadcast, requiresGrad)
TRACE_FIELDS(BackwardRequest, sources, reached, targets, delivered, last, differentiable)
TRACE_FIELDS(BackwardTraits, runOnZeros, hasEffects, feeds)
TRACE_FIELDS(Autograd, inputs, outputs, saved, sources, reaches, compileBackward,
             contiguousCotangents, bundles)
TRACE_FIELDS(Program, name, device, symbolCount, slotCount, arguments, derived, bounds,
             instructions, results, autograd, spent, kernels, cpuCode, ptx, cudaGraphs)

namespace encoding {

template <class T, template <class...> class Kind> constexpr bool is = false;
template <template <class...> class Kind, class... Ts> constexpr bool is<Kind<Ts...>, Kind> = true;

template <class T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;
/// It holds nothing, or an address that means nothing to another process.
template <class T>
concept Omitted =
    std::is_empty_v<T> || std::is_pointer_v<T> || is<T, std::shared_ptr> || is<T, std::function>;

class Writer {
public:
  template <class T> void write(const T &value) {
    if constexpr (Number<T>) {
      writeNumber(uint64_t(value));
    } else if constexpr (std::is_same_v<T, double>) {
      writeNumber(std::bit_cast<uint64_t>(value));
    } else if constexpr (std::is_same_v<T, Size>) {
      writeSize(value);
    } else if constexpr (is<T, std::basic_string> || is<T, std::basic_string_view>) {
      writeNumber(value.size());
      bytes += value;
    } else if constexpr (is<T, std::vector>) {
      writeNumber(value.size());
      for (const typename T::value_type &item : value)
        write(item);
    } else if constexpr (is<T, std::optional>) {
      write(value.has_value());
      if (value)
        write(*value);
    } else if constexpr (is<T, std::variant>) {
      writeNumber(value.index());
      std::visit([&](const auto &held) { write(held); }, value);
    } else if constexpr (is<T, std::pair> || is<T, std::tuple>) {
      writeNumber(std::tuple_size_v<T>);
      std::apply([&](const auto &...fields) { (write(fields), ...); }, value);
    } else if constexpr (!Omitted<T>) {
      write(fieldsOf(value));
    }
  }

  std::string bytes;

private:
  void writeNumber(uint64_t number);
  void writeSize(const Size &size);
};

class Reader {
public:
  template <class T> void read(T &value) {
    if constexpr (Number<T>) {
      value = T(readNumber());
    } else if constexpr (std::is_same_v<T, double>) {
      value = std::bit_cast<double>(readNumber());
    } else if constexpr (std::is_same_v<T, Size>) {
      value = readSize();
    } else if constexpr (is<T, std::basic_string>) {
      const size_t length = readLength();
      value = rest.substr(0, length);
      rest.remove_prefix(length);
    } else if constexpr (is<T, std::vector>) {
      require(++depth <= deepest, "its lists nest too deeply");
      for (size_t left = readLength(); left > 0; --left)
        value.push_back(make<typename T::value_type>());
      --depth;
    } else if constexpr (is<T, std::optional>) {
      if (make<bool>())
        value = make<typename T::value_type>();
    } else if constexpr (is<T, std::variant>) {
      readAlternative(value, readAtMost(std::variant_size_v<T> - 1));
    } else if constexpr (is<T, std::pair> || is<T, std::tuple>) {
      auto left = int64_t(readAtMost(std::tuple_size_v<T>));
      std::apply([&](auto &...fields) { ((left-- > 0 ? read(fields) : void()), ...); }, value);
    } else if constexpr (!Omitted<T>) {
      auto fields = fieldsOf(value);
      read(fields);
    }
  }

  template <class T> T make() {
    T value{};
    read(value);
    return value;
  }

  /// Throws a `LoadError` that says the program is damaged.
  static void require(bool holds, const char *otherwise);

  std::string_view rest;
  unsigned depth = 0;

private:
  static constexpr unsigned deepest = 128;

  template <size_t Index = 0, class Variant> void readAlternative(Variant &value, size_t index) {
    if (index == Index)
      value.template emplace<Index>(make<std::variant_alternative_t<Index, Variant>>());
    else if constexpr (Index + 1 < std::variant_size_v<Variant>)
      readAlternative<Index + 1>(value, index);
  }

  uint64_t readNumber();
  /// A count of things that take a byte or more each.
  size_t readLength();
  /// A count of fields or the index of an alternative, which a newer Trace may have more of.
  size_t readAtMost(size_t known);
  Size readSize();
};

} // namespace encoding

/// Several values are encoded as a tuple or a pair of them is.
template <class... Ts> std::string encode(const Ts &...values) {
  encoding::Writer writer;
  if constexpr (sizeof...(Ts) == 1)
    writer.write(values...);
  else
    writer.write(std::tie(values...));
  return std::move(writer.bytes);
}

/// Throws `LoadError`.
template <class T> T decode(std::string_view bytes) {
  encoding::Reader reader{bytes};
  T value = reader.make<T>();
  encoding::Reader::require(reader.rest.empty(), "it has bytes left over");
  return value;
}

/// Puts a signature, the format's version and a checksum in front.
std::string seal(std::string_view contents);
/// Checks those, and returns the contents. Throws `LoadError`.
std::string_view unseal(std::string_view file);
/// Whether a file starts with that signature.
bool isSealed(std::string_view file);

} // namespace trace
