// Where each release of CPython keeps what we read, in bytes, for its usual 64-bit build. The
// figures are offsetof the named members, which do not move within a minor release.
#pragma once

#include <array>
#include <cstddef>

namespace vramshim {

struct PythonLayout {
  int minor;

  struct {
    size_t frame;   // frame or current_frame; in 3.11 and 3.12 a member of *cframe
    size_t cframe;  // 3.10 to 3.12
    size_t previous_cframe;
  } thread;

  struct {
    size_t caller;       // f_back or previous
    size_t code;         // f_code or f_executable
    size_t instruction;  // f_lasti; from 3.11 the pointer prev_instr or instr_ptr
    size_t entry;        // is_entry in 3.11, and later owner
  } frame;

  struct {
    size_t first_line;    // co_firstlineno
    size_t file;          // co_filename
    size_t name;          // co_name
    size_t lines;         // co_lnotab or co_linetable
    size_t instructions;  // co_code_adaptive
  } code;

  struct {
    size_t ascii;  // sizeof(PyASCIIObject)
    size_t other;  // sizeof(PyCompactUnicodeObject)
  } text;

  // The same in all of them.
  static constexpr size_t object_header = 16;
  static constexpr size_t type = 8;
  static constexpr size_t length = 16;
  static constexpr size_t basic_size = 32;
  static constexpr size_t bytes = 32;
  static constexpr size_t text_state = 32;
  static constexpr char first_foreign_owner = 3;  // FRAME_OWNED_BY_CSTACK or _INTERPRETER
};

inline constexpr std::array<PythonLayout, 7> python_layouts{{
    {9, {24, 0, 0}, {24, 32, 104, 0}, {40, 104, 112, 120, 0}, {48, 72}},
    {10, {24, 48, 8}, {24, 32, 96, 0}, {40, 104, 112, 120, 0}, {48, 72}},
    {11, {8, 56, 16}, {48, 32, 56, 68}, {72, 112, 120, 136, 184}, {48, 72}},
    {12, {0, 56, 8}, {8, 0, 56, 70}, {68, 112, 120, 136, 192}, {40, 56}},
    {13, {72, 0, 0}, {8, 0, 56, 70}, {68, 112, 120, 136, 200}, {40, 56}},
    {14, {72, 0, 0}, {8, 0, 56, 74}, {68, 112, 120, 136, 208}, {40, 56}},
    {15, {72, 0, 0}, {8, 0, 56, 74}, {68, 112, 120, 136, 208}, {40, 56}},
}};

}  // namespace vramshim
