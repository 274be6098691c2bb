// The doctor's checks. Each prints a section.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>

#include "base/knobs.h"
#include "cli/doctor/findings.h"

namespace vramshim {

using MaybePath = std::optional<std::filesystem::path>;

// Gives the library, if `vramshim run` could preload it.
MaybePath check_library(Findings& findings);

// Shows what applies to `user`, or else to everyone.
void check_policy(Findings& findings, std::optional<uid_t> user);

std::string amount_text(const Amount& amount);
void check_knobs(Findings& findings, const KnobReading& reading);

// Whether a test allocation was intercepted.
bool check_vendors(Findings& findings, const MaybePath& library, const Cap& limit,
                   Nanoseconds timeout);

void check_system(Findings& findings, const Knobs& knobs);
void check_preloads(Findings& findings, const MaybePath& library);

// As execvp would.
MaybePath find_program(const std::string& name);
void check_program(Findings& findings, const std::filesystem::path& program);

}  // namespace vramshim
