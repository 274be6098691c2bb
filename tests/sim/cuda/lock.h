// The one lock, for the code that has to let go of it.
#pragma once

#include <mutex>

namespace gpusim {

inline std::mutex driver_lock;

}  // namespace gpusim
