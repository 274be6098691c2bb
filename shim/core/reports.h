// Where the summary goes, and when. None of this calls a driver or takes one of our locks.
#pragma once

#include "base/knobs.h"
#include "tracker/report_file.h"

namespace vramshim {

// Relative paths start from the folder of the first call, so that no later chdir moves them.
ReportFile place_of(const std::string& pattern);

void write_exit_report(const Knobs& knobs, int status);
void print_summary_so_far();

}  // namespace vramshim
