// An allocator for PyTorch's CPU tensors that puts each against a page that cannot be touched.
// `test/python/guard_pages.py` loads it.
#include <c10/core/CPUAllocator.h>

#include <cstring>
#include <mutex>
#include <span>
#include <sys/mman.h>
#include <unordered_map>

namespace {

class GuardedAllocator final : public c10::Allocator {
public:
  static GuardedAllocator &get() {
    static auto *allocator = new GuardedAllocator; // tensors may outlive static objects
    return *allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    constexpr size_t page = 4096;
    const size_t usable = (bytes + page - 1) / page * page, mapped = usable + 2 * page;
    auto *mapping =
        static_cast<char *>(mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    TORCH_CHECK_WITH(OutOfMemoryError,
                     mapping != MAP_FAILED &&
                         mprotect(mapping + page, usable, PROT_READ | PROT_WRITE) == 0,
                     "cannot map ", bytes, " bytes between guard pages");
    // Zeros would hide an element that nothing wrote. These bits are NaN.
    std::memset(mapping + page, 0xff, usable);
    char *data = mapping + page + (atStart ? 0 : (usable - bytes) / alignment * alignment);
    const std::scoped_lock lock(mutex);
    mappings[data] = {mapping, mapped};
    return {data, data, release, c10::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void *to, const void *from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  bool atStart = false;
  size_t alignment = 1;

private:
  static void release(void *data) {
    const std::scoped_lock lock(get().mutex);
    if (const auto entry = get().mappings.extract(data))
      munmap(entry.mapped().data(), entry.mapped().size());
    else // oneDNN frees through the allocator of the moment
      c10::GetDefaultCPUAllocator()->raw_deallocate(data);
  }

  std::mutex mutex;
  std::unordered_map<void *, std::span<char>> mappings;
};

} // namespace

extern "C" void installGuardPages(bool atStart, int alignment) {
  GuardedAllocator &allocator = GuardedAllocator::get();
  allocator.atStart = atStart;
  allocator.alignment = alignment;
  c10::SetCPUAllocator(&allocator);
}
