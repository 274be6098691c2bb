// Work of ours that the program must not notice.
#pragma once

#include <dlfcn.h>
#include <pthread.h>

#include <cerrno>

#include "base/loader.h"

namespace vramshim {

// While it lives, opening a file does not cancel the thread. It puts errno back.
class Unnoticed {
 public:
  Unnoticed() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_); }
  Unnoticed(const Unnoticed&) = delete;
  ~Unnoticed() {
    pthread_setcancelstate(cancel_state_, nullptr);
    errno = errno_;
  }

 private:
  int errno_ = errno;
  int cancel_state_ = 0;
};

// Null if it is missing. Not linked, and local, so that its symbols replace none of the program's.
inline void* load_privately(const char* soname) {
  void* library = dlopen(soname, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) dlerror();
  return library;
}

template <class Pointer>
bool look_up(Pointer& pointer, void* library, const char* name) {
  pointer = reinterpret_cast<Pointer>(next_dlsym()(library, name));
  if (pointer == nullptr) dlerror();
  return pointer != nullptr;
}

}  // namespace vramshim
