#include "shim/check/leaks.h"

namespace vramshim::check {
namespace {

// The libraries keep workspaces until the end, and Python need not free PyTorch's tensors.
bool is_programs_own(const Stack& stack) {
  if (stack.role == Role::segment || is_from_pytorch(stack)) return false;
  const auto caller = std::ranges::find_if(stack.frames, [](const Frame& frame) {
    return frame.module == nullptr || !is_plumbing(frame.module->role);
  });
  if (caller == stack.frames.end()) return stack.frames.empty();
  return caller->module == nullptr || !is_gpu_library(caller->module->path);
}

}  // namespace

void report_leaks(const Account& account, Registry& registry, Reporter& reporter) {
  std::map<StackId, Held> overstated = registry.overstated(account);
  std::vector<Fault> leaks;
  std::map<std::string_view, size_t> by_site;
  for (const auto& [stack, bytes, allocations] : Holdings::sum(account.holdings, true)) {
    const size_t count = minus_or_zero(allocations, overstated[stack].count);
    if (count == 0 || !is_programs_own(stack_numbered(stack))) continue;
    const auto [place, is_new] = by_site.try_emplace(reporter.site_of(stack), leaks.size());
    if (is_new) {
      leaks.push_back({.type = Fault::Type::leak, .account = &account, .allocated_by = stack});
    }
    leaks[place->second].bytes += minus_or_zero(bytes, overstated[stack].bytes);
    leaks[place->second].count += count;
  }
  for (const Fault& leak : leaks) reporter.report(leak);
}

}  // namespace vramshim::check
