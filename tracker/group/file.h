// A group's shared file: found, checked and mapped.
#pragma once

#include <sys/types.h>

#include <stdexcept>
#include <string>
#include <vector>

namespace vramshim {

struct GroupLayout;

// Names the file and what is wrong with it.
struct GroupError : std::runtime_error {
  using std::runtime_error::runtime_error;
};
struct NoSuchGroup : GroupError {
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
  enum class Access { read, write, create };

  // Throws a GroupError.
  GroupFile(GroupName name, Access access);
  GroupFile(const GroupFile&) = delete;
  ~GroupFile();

  const GroupName& name() const { return name_; }
  void remove() const;

 private:
  GroupName name_;
};

}  // namespace vramshim
