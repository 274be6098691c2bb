#include "cli/report/sites.h"

#include "cli/report/names.h"
#include "cli/report/words.h"
#include "tracker/stacks/plumbing.h"

namespace vramshim::report {
namespace {

Profile::Location placeholder(std::string words) {
  Profile::Location location;
  location.function = std::move(words);
  location.library = "unknown";
  return location;
}

}  // namespace

void Sites::begin_trace(const trace::Tables& tables) {
  tables_ = &tables;
  by_frame_.assign(tables.frames.size(), std::nullopt);
}

uint32_t Sites::intern(const Profile::Location& location) {
  const auto [entry, is_new] = location_numbers_.try_emplace(location, profile_.locations.size());
  if (is_new) profile_.locations.push_back(location);
  return entry->second;
}

Sites::Locations Sites::locate_in(const trace::Module& module, uint64_t address) {
  // Copies of one build, as on the nodes of a cluster, have their own times.
  const std::tuple key(module.path, module.build_id, module.file_size,
                       module.build_id.empty() ? module.modified : 0);
  auto& [binary, by_address] = binaries_.try_emplace(key, module, binary_folders_).first->second;
  const auto [entry, is_new] = by_address.try_emplace(address);
  if (!is_new) return entry->second;

  for (Profile::Location& location : binary.locate(address)) {
    const std::string name = short_name(location.function);
    if (is_plumbing_function(name)) continue;
    location.is_own = is_own_code(module.path, location.file, name);
    entry->second.push_back(intern(location));

    if (binary.state() == Binary::State::missing) {
      missing_.insert(module.path);
    } else if (binary.state() == Binary::State::changed) {
      changed_.insert(module.path);
    } else if (location.is_own && location.file.empty()) {
      (binary.has_name_for(address) ? without_lines_ : stripped_).insert(module.path);
    }
  }
  return entry->second;
}

Sites::Locations Sites::locate(const trace::Frame& frame) {
  if (frame.is_python) {
    return {intern({.function = frame.function,
                    .file = frame.file,
                    .line = frame.line,
                    .library = python_package(frame.file),
                    .is_python = true,
                    .is_own = !is_installed_python(frame.file)})};
  }
  // Its address would differ in each process.
  if (frame.module == 0) return {intern(placeholder("[generated code]"))};
  const trace::Module& module = tables_->modules[frame.module];
  return is_plumbing_module(module.path) ? Locations() : locate_in(module, frame.address);
}

uint32_t Sites::of_stack(uint32_t stack) {
  Locations frames;
  for (const uint32_t frame : tables_->stacks[stack]) {
    if (!by_frame_[frame]) by_frame_[frame] = locate(tables_->frames[frame]);
    frames.insert(frames.end(), by_frame_[frame]->begin(), by_frame_[frame]->end());
  }
  if (frames.empty()) {
    const bool has_stack = !tables_->stacks[stack].empty();
    saw_no_stack_ = saw_no_stack_ || !has_stack;
    frames.push_back(intern(placeholder(has_stack ? "[inside the runtime]" : "[no stack]")));
  }

  const auto [entry, is_new] = site_numbers_.try_emplace(frames, profile_.sites.size());
  if (is_new) {
    const auto own = std::ranges::find_if(
        frames, [&](uint32_t location) { return profile_.locations[location].is_own; });
    const size_t index = own == frames.end() ? 0 : own - frames.begin();
    profile_.sites.push_back({std::move(frames), index});
  }
  return entry->second;
}

void Sites::add_notes() const {
  std::vector<std::string> named_only;
  std::ranges::set_difference(without_lines_, stripped_, std::back_inserter(named_only));
  auto& notes = profile_.notes;
  add_note(notes,
           "Changed since the trace, so not used for names or lines: {}. Give a folder that has "
           "the old build with --binaries.",
           {changed_.begin(), changed_.end()});
  add_note(
      notes,
      "Missing or unreadable, so without names or lines: {}. Give a copy's folder with --binaries.",
      {missing_.begin(), missing_.end()});
  add_note(notes,
           "Stripped, so without lines and some names: {}. Give its debug file's folder with "
           "--binaries.",
           {stripped_.begin(), stripped_.end()});
  add_note(notes, "No debug information, so no lines: {}. Build with -g.", named_only);
  if (saw_no_stack_) {
    notes.emplace_back(
        "Some allocations have no call stack. `vramshim record`, or VRAMSHIM_STACKS, records "
        "them.");
  }
}

}  // namespace vramshim::report
