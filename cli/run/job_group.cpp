#include "cli/run/job_group.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <thread>

#include "base/descriptor.h"
#include "base/job.h"
#include "base/process_knobs.h"
#include "base/run.h"
#include "cli/command.h"
#include "cli/run/job_socket.h"
#include "tracker/group/control.h"
#include "tracker/group/lifetime.h"
#include "tracker/group/view.h"
#include "tracker/summary.h"

namespace vramshim {
namespace {

constexpr std::string_view job_prefix = "run-";

std::string readable_name(const std::string& program) {
  std::string name = program.substr(program.rfind('/') + 1, 32);
  std::ranges::replace_if(name, [](char letter) { return !is_group_name({&letter, 1}); }, '_');
  return name;
}

std::unique_ptr<GroupFile> create_job_group(const std::string& program, int& listener) {
  // More than once only where containers that share /dev/shm or a network have the same PID.
  for (int count = 1;; ++count) {
    const GroupName name{fmt::format("{}{}{}-{}", job_prefix, readable_name(program),
                                     count == 1 ? "" : fmt::format(".{}", count), getpid()),
                         geteuid()};
    Descriptor socket(listen_for_job(name.name));
    if (socket < 0 && errno == EADDRINUSE) continue;
    try {
      auto file = enter_group(name, GroupFile::Access::create_new);
      listener = socket.release();
      return file;
    } catch (const GroupExists&) {
      continue;
    }
  }
}

bool summary_goes_to_stderr(const Knobs& knobs) {
  return knobs.stats == StatsTarget::automatic || knobs.stats == StatsTarget::standard_error;
}

// A signal leaves a process no time to write its statistics, but they lie in the group's file.
bool write_unreported(const std::vector<DeviceView>& views, Accounts sums,
                      const std::string& pattern, const std::vector<std::string>& command) {
  const ReportFile file{pattern, ".", join_run()};
  if (std::ranges::any_of(views, &DeviceView::unreported_in_sum)) {
    tell_user(
        "a process ended before it could write its statistics, so those of the whole job are "
        "written");
    return write_summary(file, sums, {getpid(), launcher_rank(), command});
  }
  std::map<std::pair<std::optional<int>, int>,
           std::pair<ProcessIdentity, std::vector<const Account*>>>
      processes;
  for (const DeviceView& view : views) {
    for (const auto& [process, account] : view.unreported) {
      auto& [identity, accounts] = processes[{process.rank, process.pid}];
      identity = process;
      accounts.push_back(account.get());
    }
  }
  return std::ranges::all_of(processes, [&](const auto& entry) {
    return write_summary(file, entry.second.second, entry.second.first);
  });
}

}  // namespace

JobGroup::JobGroup(std::vector<std::string> command, Knobs knobs)
    : command_(std::move(command)), knobs_(std::move(knobs)) {
  if (knobs_.stats == StatsTarget::file) join_run();
  file_ = create_job_group(command_.front(), listener_);
  hold_as_launcher(*file_, knobs_.limit, summary_goes_to_stderr(knobs_));
  setenv("VRAMSHIM_GROUP", file_->name().name.c_str(), 1);
}

uint32_t JobGroup::launcher() const {
  return listener_ >= 0 ? launcher_of(file_->name().name) : JobMark::without_launcher;
}

void JobGroup::start_answering() const {
  if (listener_ < 0) return;
  std::thread([listener = listener_, file = file_, variables = cap_variables()] {
    answer_job(listener, *file, variables);
  }).detach();
}

JobGroup::~JobGroup() { leave_group(*file_); }

void JobGroup::print_summary_so_far() const {
  const BusErrorsUnblocked unblocked;
  try {
    for (const DeviceView& view : view_group(*file_)) {
      write_whole(STDERR_FILENO, summary_text(std::array<const Account*, 1>{view.sum.get()}));
    }
  } catch (const GroupError& error) {
    tell_user(fmt::format("no summary: {}", error.what()));
  }
}

void JobGroup::print_summary() const {
  const BusErrorsUnblocked unblocked;
  if (knobs_.stats == StatsTarget::off) return;
  const std::vector<DeviceView> views = view_group(*file_);
  std::vector<const Account*> accounts;
  bool refused = false;
  for (const DeviceView& view : views) {
    if (view.sum->totals().allocations == 0 && view.sum->stats.refusals == 0) continue;
    accounts.push_back(view.sum.get());
    refused |= view.sum->stats.refusals > 0;
  }
  if (knobs_.stats == StatsTarget::file &&
      write_unreported(views, accounts, knobs_.stats_path, command_))
    return;
  if (knobs_.stats == StatsTarget::automatic && !refused && launcher_rank().value_or(0) != 0)
    return;
  write_whole(STDERR_FILENO, summary_text(accounts));
}

}  // namespace vramshim
