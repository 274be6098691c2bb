// What the checker has found, and how it is told: on stderr at once, and to `vramshim check`.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "base/mutex.h"
#include "tracker/account.h"
#include "tracker/stacks/patterns.h"
#include "tracker/stacks/stacks.h"

namespace vramshim::check {

struct Fault {
  enum class Type { overrun, write_after_free, double_free, invalid_free, leak };

  Type type = Type::overrun;
  const Account* account = nullptr;  // null if the address was never ours
  Address base = 0;
  size_t bytes = 0;   // of the block, or of all that leaked
  size_t offset = 0;  // of the first byte that was changed, or of the pointer that was freed
  size_t count = 0;   // of the bytes that were changed, or of the blocks that leaked
  std::vector<uint8_t> written{};
  std::string_view cause{};  // of an invalid free

  std::optional<StackId> allocated_by{};
  std::optional<StackId> freed_by{};
  std::optional<StackId> called_by{};  // the bad free

  // For the two kinds of write.
  Nanoseconds whole_before = 0;
  std::optional<StackId> whole_by{};
};

class Reporter {
 public:
  Reporter();

  // Call under no lock: it reads the binaries. Returns false if the fault is suppressed.
  bool report(const Fault& fault);
  // So that a job in which nothing was checked does not pass for a clean one.
  static void announce_process();
  // The same for stacks that differ only inside libraries.
  const std::string& site_of(StackId stack) { return described(stack).text; }

 private:
  struct Described {
    std::string text;
    std::vector<NamedCall> calls;
    bool is_suppressed = false;
  };

  const Described& described(StackId stack);
  std::string text_of(const Fault& fault);
  std::string json_of(const Fault& fault);

  const std::vector<Pattern> patterns_;
  Mutex mutex_;  // only memory is allocated under it
  std::map<StackId, Described> stacks_ GUARDED_BY(mutex_);
  std::set<std::pair<Fault::Type, std::string>> reported_ GUARDED_BY(mutex_);
};

}  // namespace vramshim::check
