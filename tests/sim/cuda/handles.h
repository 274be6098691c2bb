// The opaque handles of one kind of object.
#pragma once

#include <map>
#include <memory>
#include <vector>

namespace gpusim {

// The handle removed last is the next one given out, as a heap address in the real driver would be.
template <class Handle, class Object>
class Handles {
 public:
  Handle add(std::shared_ptr<Object> object) {
    if (unused_.empty()) unused_.push_back(reinterpret_cast<Handle>(new void* {}));
    const Handle handle = unused_.back();
    unused_.pop_back();
    objects_[handle] = std::move(object);
    return handle;
  }

  std::shared_ptr<Object> find(Handle handle) const {
    const auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second;
  }

  bool remove(Handle handle) {
    if (objects_.erase(handle) == 0) return false;
    unused_.push_back(handle);
    return true;
  }

  template <class Predicate>
  void remove_if(Predicate doomed) {
    for (auto next = objects_.begin(); next != objects_.end();) {
      const auto entry = next++;
      if (doomed(*entry->second)) remove(entry->first);
    }
  }

  auto begin() const { return objects_.begin(); }
  auto end() const { return objects_.end(); }

 private:
  std::map<Handle, std::shared_ptr<Object>> objects_;
  std::vector<Handle> unused_;
};

}  // namespace gpusim
