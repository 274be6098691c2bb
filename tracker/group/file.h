// A group's shared file: found, checked and mapped.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/function_ref.h"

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

struct GroupName {
  std::string name;  // or, with a '/' in it, the path of a shared file
  uid_t owner = 0;   // of a private one

  bool is_shared() const { return name.find('/') != std::string::npos; }
  std::string path() const;
};

// Every user's private groups, readable or not.
std::vector<GroupName> private_groups();

class GroupFile {
 public:
  enum class Access { read, write, create, create_new };

  // Throws a GroupError.
  GroupFile(GroupName name, Access access);
  GroupFile(const GroupFile&) = delete;
  ~GroupFile();

  const GroupName& name() const { return name_; }
  GroupLayout& layout() const { return *layout_; }
  void remove() const;
  bool is_removed() const;

  // Whether any process holds a lock on the byte. If that cannot be told, one is taken to.
  bool is_held(size_t byte) const;
  bool is_any_held() const;

  // Locks the first byte that `next_byte` offers and nobody holds, until this process ends or
  // execs. No child inherits the lock, and no close drops it. Throws a GroupError.
  enum class Hold { alone, with_others };
  std::optional<size_t> hold_one_of(FunctionRef<std::optional<size_t>()> next_byte, Hold how);

  // So that writing there cannot be a SIGBUS. Throws a GroupError.
  void reserve_pages(const void* start, size_t bytes);

  [[noreturn]] void fail(std::string_view fault) const;

 private:
  int open_existing() const;
  bool create() const;  // false if it was there
  void lay_out(int file) const;
  void check(int file);
  int descriptor() const;

  GroupName name_;
  Access access_;
  dev_t file_system_ = 0;
  ino_t inode_ = 0;
  mutable std::atomic<int> descriptor_ = -1;
  GroupLayout* layout_ = nullptr;
};

}  // namespace vramshim
