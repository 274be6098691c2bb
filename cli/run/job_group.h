// The private group that holds one cap over the program and its children.
#pragma once

#include <memory>

#include "base/knobs.h"
#include "tracker/group/file.h"

namespace vramshim {

class JobGroup {
 public:
  // Makes and holds it, and names it in the environment. Throws a GroupError.
  JobGroup(std::vector<std::string> command, Knobs knobs);
  JobGroup(const JobGroup&) = delete;
  ~JobGroup();  // removes it, unless a member lives on

  const std::string& name() const { return file_->name().name; }
  uint32_t launcher() const;  // for the job's mark
  // From a thread, so call it with all signals blocked and after the last fork.
  void start_answering() const;

  // On stderr, if the knobs leave that to the launcher. The first also writes the statistics files
  // of processes that did not live to.
  void print_summary() const;
  void print_summary_so_far() const;

 private:
  std::vector<std::string> command_;
  Knobs knobs_;
  std::shared_ptr<GroupFile> file_;
  int listener_ = -1;
};

}  // namespace vramshim
