#include "BufferPool.h"

#include "trace/Runtime/ForkSafeMutex.h"
#include "trace/Runtime/Runtime.h"

#include <bit>
#include <list>
#include <sys/mman.h>

namespace trace {
namespace {

/// It never holds much more than the most that was in use at once.
class BufferPool final : public c10::Allocator {
public:
  static BufferPool &get() {
    static auto *pool = new BufferPool; // never destroyed, as tensors may outlive static objects
    return *pool;
  }

  c10::DataPtr allocate(size_t bytes) override {
    // Sizes are rounded up by at most an eighth, so that similar ones share blocks.
    const size_t granule = std::max<size_t>(std::bit_floor(bytes) / 8, 1);
    const size_t size = (bytes + granule - 1) / granule * granule;
    const std::scoped_lock lock(mutex);
    auto found = std::ranges::find(idle, size, &Block::size);
    if (found == idle.end())
      found = addBlock(size);
    isStarved = false;
    idleBytes -= size;
    busyBytes += size;
    busy.splice(busy.begin(), idle, found);
    peakBytes = std::max(peakBytes, busyBytes);
    return {found->data, &*found, release, at::kCPU};
  }

  void copy_data(void *to, const void *from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  void empty() {
    const std::scoped_lock lock(mutex);
    trimTo(0);
    peakBytes = busyBytes;
  }

private:
  static constexpr size_t hugePage = size_t(2) << 20, maxStagger = size_t(16) * 1024;

  struct Block {
    void *mapping;
    size_t mapped, size;
    void *data;
    std::list<Block>::iterator self;
  };

  std::list<Block>::iterator addBlock(size_t size) {
    const size_t allowed = std::max(peakBytes, busyBytes + size) / 2 * 3;
    trimTo(allowed - std::min(allowed, busyBytes + size));
    const size_t alignment = size >= hugePage ? hugePage : 1,
                 mapped = size + alignment + maxStagger;
    auto map = [&] {
      return mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    };
    void *mapping = map();
    if (mapping == MAP_FAILED) {
      trimTo(0);
      peakBytes = busyBytes;
      mapping = map();
    }
    isStarved = mapping == MAP_FAILED;
    TORCH_CHECK_WITH(OutOfMemoryError, !isStarved, "Trace cannot allocate ", size, " bytes");
    auto *data = static_cast<char *>(mapping);
    data += -reinterpret_cast<uintptr_t>(data) % alignment;
    if (size >= hugePage)
      madvise(data, size, MADV_HUGEPAGE);
    // Buffers that start at the same offset in a page would fight for the same cache sets.
    constexpr size_t stagger = size_t(17) * 64;
    data += blocksMade++ * stagger % maxStagger;
    idleBytes += size;
    idle.push_front({mapping, mapped, size, data});
    return idle.front().self = idle.begin();
  }

  void trimTo(size_t bytes) {
    for (; idleBytes > bytes; idle.pop_back()) {
      munmap(idle.back().mapping, idle.back().mapped);
      idleBytes -= idle.back().size;
    }
  }

  static void release(void *context) {
    BufferPool &pool = get();
    const Block &block = *static_cast<Block *>(context);
    const std::scoped_lock lock(pool.mutex);
    pool.busyBytes -= block.size;
    pool.idleBytes += block.size;
    pool.idle.splice(pool.idle.begin(), pool.busy, block.self);
    if (pool.isStarved)
      pool.trimTo(0);
  }

  ForkSafeMutex<BufferPool> mutex;
  std::list<Block> busy, idle; // most recently freed first
  size_t busyBytes = 0, idleBytes = 0, peakBytes = 0, blocksMade = 0;
  /// The latest request failed, so what the failed step frees goes back to the system.
  bool isStarved = false;
};

} // namespace

c10::Allocator *bufferPool() { return &BufferPool::get(); }
void emptyBufferPool() { BufferPool::get().empty(); }

} // namespace trace
