// While one lives, system calls neither change the program's errno nor cancel its thread.
#pragma once

#include <pthread.h>

#include <cerrno>

namespace vramshim {

class Unnoticed {
 public:
  Unnoticed() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_); }
  Unnoticed(const Unnoticed&) = delete;
  ~Unnoticed() {
    pthread_setcancelstate(cancel_state_, nullptr);
    errno = program_errno_;
  }

 private:
  int program_errno_ = errno;
  int cancel_state_ = 0;
};

}  // namespace vramshim
