// A group's shared file: found, checked and mapped.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/mapping_guard.h"

namespace vramshim {

struct GroupLayout;

// Names the file and what is wrong with it.
struct GroupError : std::runtime_error {
  using std::runtime_error::runtime_error;
};
struct NoSuchGroup : GroupError {
  using GroupError::GroupError;
};
struct GroupExists : GroupError {
  using GroupError::GroupError;
};
// The file system cannot hold a group, or has no room for this member. No file is at fault.
struct GroupUnavailable : GroupError {
  using GroupError::GroupError;
};
// A later try may succeed: for now the process lacks a descriptor or memory, or the file is busy.
struct GroupDelayed : GroupError {
  using GroupError::GroupError;
};

struct GroupName {
  std::string name;          // or, with a '/' in it, the path of a shared file
  uid_t owner = 0;           // of a private one
  bool is_borrowed = false;  // it is opened by the launcher, where the path means something else

  // Where all of a user's processes are counted under a policy. No knob or command can name it.
  static GroupName of_user(uid_t user) { return {"=policy", user}; }

  bool is_of_user() const { return name == of_user(owner).name; }
  bool is_shared() const { return name.find('/') != std::string::npos; }
  std::string path() const;
};

// Every user's private groups, readable or not.
std::vector<GroupName> private_groups();

// Removes the half-made files of this user's killed processes. A live one starts again.
void remove_drafts();

class GroupFile {
 public:
  enum class Access { read, write, create, create_new };

  // Throws a GroupError.
  GroupFile(GroupName name, Access access);
  GroupFile(const GroupFile&) = delete;
  ~GroupFile();

  const GroupName& name() const { return name_; }
  GroupLayout& layout() const { return *layout_; }
  bool was_made_here() const { return was_made_here_; }
  // Emptied while others held it. Its members have been summoned to write it again.
  bool was_found_erased() const { return was_found_erased_; }
  // Cut short for good: `layout` is now private to this process.
  bool is_lost() const { return guard_ && guard_->was_replaced(); }
  bool is_removed() const;
  // For a removed file that stays mapped. Nobody can cut it short, and guards are few.
  void stop_guarding() { guard_->stand_down(); }
  // For such a file, once no thread can be using its descriptor.
  void close_descriptor();

  // Stops a private file from being removed, until `unpin` or the end of this process. False if it
  // has been removed already. Throws a GroupError.
  bool pin();
  // Removes the file if no other process pins it, and says whether it did.
  bool unpin();
  // The same, for a process that has no pin.
  void remove_if_abandoned() const;

  // Whether any process holds a lock on these bytes. If that cannot be told, one is taken to.
  bool is_held(size_t byte, size_t count = 1) const;
  bool is_any_held() const;

  // Locks the first byte that `next_byte` offers and nobody holds, until this process ends or
  // execs. No child inherits the lock, and no close drops it. Throws a GroupError.
  enum class Hold { alone, with_others };
  std::optional<size_t> hold_one_of(FunctionRef<std::optional<size_t>()> next_byte, Hold how);

  // A new description of the file, since that is what a lock belongs to; or -1, with errno set.
  int open_again() const;

  // So that writing there cannot be a SIGBUS. Throws a GroupError.
  void reserve_pages(const void* start, size_t bytes) const;

  [[noreturn]] void fail(std::string_view fault) const;

 private:
  int open_existing() const;
  bool is_same_file(int file) const;
  bool create() const;  // false if another process got in the way
  void* map(int file) const;
  void* try_lock(int file, size_t byte, Hold how) const;
  bool remove_under_lock(size_t first_byte) const;
  [[noreturn]] void fail_for(int error, std::string_view fault) const;
  std::string described(std::string_view fault) const;
  void lay_out(int file) const;
  void check(int file);
  int descriptor() const;
  bool regain_size(void* fault) const;

  GroupName name_;
  Access access_;
  bool was_made_here_ = false;
  bool was_found_erased_ = false;
  void* pin_ = nullptr;
  dev_t file_system_ = 0;
  ino_t inode_ = 0;
  mutable std::atomic<int> descriptor_ = -1;
  GroupLayout* layout_ = nullptr;
  std::optional<MappingGuard> guard_;
};

}  // namespace vramshim
