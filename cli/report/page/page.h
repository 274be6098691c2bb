// The profile as one web page that needs no other file and no network.
#pragma once

#include <string>

#include "cli/report/profile.h"

namespace vramshim {

// Under 10 MB, whatever the profile: the page says what it had to fold or leave out.
std::string render_page(const Profile& profile);

}  // namespace vramshim
