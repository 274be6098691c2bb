// The vendors that this build serves, for code that may not see their headers.
#pragma once

#include <span>

#include "shim/core/hook.h"
#include "shim/core/vendor.h"

namespace vramshim {

// Weak, and so null in a build without that vendor.
[[gnu::weak, gnu::visibility("hidden")]] std::span<const Hook> cuda_hooks();
[[gnu::weak, gnu::visibility("hidden")]] std::span<const Hook> hip_hooks();
[[gnu::weak, gnu::visibility("hidden")]] Vendor& cuda_vendor();
[[gnu::weak, gnu::visibility("hidden")]] Vendor& hip_vendor();

}  // namespace vramshim
