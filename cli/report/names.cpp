#include "cli/report/names.h"

#include "tracker/stacks/plumbing.h"

namespace vramshim::report {

std::string python_package(std::string_view file) {
  constexpr std::string_view folder = "-packages/";
  if (is_notebook_cell(file)) return "the notebook";
  if (!is_installed_python(file)) return std::string(file_name_of(file));
  const size_t start = file.rfind(folder);
  if (start == file.npos) return "Python's library";
  file.remove_prefix(start + folder.size());
  return std::string(file.substr(0, file.find_first_of("/.")));
}

}  // namespace vramshim::report
