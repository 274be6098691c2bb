// The accounts in words, and as JSON.
#pragma once

#include <span>
#include <string>

#include "base/run.h"
#include "tracker/account.h"
#include "tracker/report_file.h"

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
// As JSON if the file's name says so. False, after a warning, if it cannot be written.
bool write_summary(ReportFile file, Accounts accounts, const ProcessIdentity& process);

}  // namespace vramshim
