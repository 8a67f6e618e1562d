#pragma once

#include <mutex>
#include <pthread.h>

namespace trace {

/// One mutex for each `Owner`. `fork` waits for it, so a child never inherits it from a thread that
/// it does not have. Whoever holds it must not wait for another, or for Python's lock.
template <class Owner> class ForkSafeMutex {
public:
  static void lock() {
    (void)registered;
    mutex.lock();
  }
  static void unlock() { mutex.unlock(); }

private:
  static inline std::mutex mutex;
  static inline const int registered = pthread_atfork(lock, unlock, unlock);
};

} // namespace trace
