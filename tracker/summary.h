// The accounts in words, and as JSON.
#pragma once

#include <span>
#include <string>

#include "tracker/account.h"

namespace vramshim {

using Accounts = std::span<const Account* const>;

// "cuda device 0" or "cuda pinned host memory".
std::string device_label(const DeviceIdentity& device);

// A size; or, for 0, the calls whose need only the driver knows.
std::string asked_phrase(size_t bytes);
std::string cap_phrase(const Account& account);
std::string use_by_kind(const Account& account);
std::string summary_row(std::string_view label, std::string_view value);  // a whole message line
std::string summary_text(Accounts accounts);
std::string summary_json(Accounts accounts);

}  // namespace vramshim
