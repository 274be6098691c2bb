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

Binary& Sites::binary_of(const trace::Module& module) {
  // Copies of one build, as on the nodes of a cluster, have their own times.
  const std::tuple key(module.path, module.build_id, module.file_size,
                       module.build_id.empty() ? module.modified : 0);
  return binaries_.try_emplace(key, module, store_).first->second;
}

Sites::Locations Sites::locate_in(const trace::Module& module, const trace::Frame& frame) {
  std::vector<SourceCall> calls = frame.source;
  std::set<std::string>* note = nullptr;
  if (calls.empty() || calls.front().line == 0) {
    Binary& binary = binary_of(module);
    const auto [found, is_new] = calls_.try_emplace({&binary, frame.address});
    if (is_new) found->second = binary.calls_at(frame.address);
    if (calls.empty() || found->second.front().line > 0) calls = found->second;
    const bool has_name = !calls.back().function.empty();
    note = binary.state() == Binary::State::usable || has_name ? binary.is_compressed_by_zstd()
                                                                     ? &compressed_
                                                                 : has_name ? &without_lines_
                                                                            : &stripped_
           : binary.state() == Binary::State::missing          ? &missing_
                                                               : &changed_;
  }

  const std::string library(file_name_of(module.path));
  Locations locations;
  for (const SourceCall& call : calls) {
    const bool is_named = !call.function.empty();
    const std::string function =
        is_named ? demangled(call.function) : fmt::format("{}+{:#x}", library, frame.address);
    const std::string name = short_name(function);
    if (is_named && is_plumbing_function(name)) continue;
    const bool is_own = !is_installed_binary(module.path, module.role) &&
                        !is_library_source(call.file, name, is_rust_symbol(call.function));
    locations.push_back(intern({.function = function,
                                .file = call.file,
                                .line = call.line,
                                .library = library,
                                .is_inlined = &call != &calls.back(),
                                .is_own = is_own,
                                .address = call.line == 0 ? frame.address : 0}));
    const bool is_absent = note == &missing_ || note == &changed_;
    // Rust makes up a `main` that has no line.
    if (call.file.ends_with(".rs")) with_rust_lines_.insert(module.path);
    const bool is_made_up = name == "main" && with_rust_lines_.contains(module.path);
    if (note != nullptr && (is_absent || (is_own && call.file.empty() && !is_made_up)))
      note->insert(module.path);
  }
  return locations;
}

Sites::Locations Sites::locate(const trace::Frame& frame) {
  if (frame.is_python) {
    const auto cell = tables_->cells.find(frame.file);
    const auto number = cell != tables_->cells.end() ? std::optional(cell->second) : std::nullopt;
    return {
        intern({.function = frame.function,
                .file = is_notebook_cell(frame.file) ? cell_name(frame.file, number) : frame.file,
                .line = frame.line,
                .library = python_package(frame.file),
                .is_python = true,
                .is_own = !is_installed_python(frame.file)})};
  }
  // Its address would differ in each process.
  if (frame.module == 0) return {intern(placeholder("[generated code]"))};
  const trace::Module& module = tables_->modules[frame.module];
  return is_plumbing(module.role) ? Locations() : locate_in(module, frame);
}

uint32_t Sites::of_stack(uint32_t stack) {
  const trace::Stack& recorded = tables_->stacks[stack];
  Locations frames;
  for (const uint32_t frame : recorded.frames) {
    if (!by_frame_[frame]) by_frame_[frame] = locate(tables_->frames[frame]);
    frames.insert(frames.end(), by_frame_[frame]->begin(), by_frame_[frame]->end());
  }
  if (frames.empty()) {
    const bool has_stack = !recorded.frames.empty();
    saw_no_stack_ = saw_no_stack_ || !has_stack;
    frames.push_back(intern(placeholder(has_stack ? "[inside the runtime]" : "[no stack]")));
  }

  const auto [entry, is_new] =
      site_numbers_.try_emplace({frames, recorded.role}, profile_.sites.size());
  if (is_new) {
    const auto own = std::ranges::find_if(
        frames, [&](uint32_t location) { return profile_.locations[location].is_own; });
    const size_t index = own == frames.end() ? 0 : own - frames.begin();
    profile_.sites.push_back({std::move(frames), index, recorded.role, recorded.owner});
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
  add_note(notes,
           "Its debug information is compressed with zstd, which libdw reads only from 0.189 on, "
           "so no lines: {}. "
           "Run objcopy --decompress-debug-sections on it, or build with -gz=zlib.",
           {compressed_.begin(), compressed_.end()});
  add_note(notes, "No debug information, so no lines: {}. Build with -g.", named_only);
  if (saw_no_stack_) {
    notes.emplace_back(
        "Some allocations have no call stack. `vramshim record`, or VRAMSHIM_STACKS, records "
        "them.");
  }
}

}  // namespace vramshim::report
