#include "tracker/stacks/notebook.h"

#include <sys/types.h>

#include "base/loader.h"
#include "tracker/stacks/digest_table.h"
#include "tracker/trace/writer.h"

namespace vramshim {
namespace {

using PythonObject = void*;

// All of Python's stable ABI.
struct PythonApi {
  int (*add_pending_call)(int (*)(void*), void*) = nullptr;
  PythonObject (*modules)() = nullptr;
  PythonObject (*item)(PythonObject dictionary, const char* key) = nullptr;
  PythonObject (*attribute)(PythonObject, const char*) = nullptr;
  long (*as_long)(PythonObject) = nullptr;
  void (*add_reference)(PythonObject) = nullptr;
  void (*drop_reference)(PythonObject) = nullptr;
  void (*clear_error)() = nullptr;

  bool load(void* library) {
    return find_symbol(add_pending_call, library, "Py_AddPendingCall") &&
           find_symbol(modules, library, "PyImport_GetModuleDict") &&
           find_symbol(item, library, "PyDict_GetItemString") &&
           find_symbol(attribute, library, "PyObject_GetAttrString") &&
           find_symbol(as_long, library, "PyLong_AsLong") &&
           find_symbol(add_reference, library, "Py_IncRef") &&
           find_symbol(drop_reference, library, "Py_DecRef") &&
           find_symbol(clear_error, library, "PyErr_Clear");
  }
};

struct Cell {
  std::string file;
  PythonApi python;
  std::atomic<int> number = -1;
};

DigestTable<Cell*, 64>& known_cells() {
  static DigestTable<Cell*, 64> cells;
  return cells;
}

// These are plain attributes, so none of the program's code runs.
int look_up_number(void* erased) try {
  Cell& cell = *static_cast<Cell*>(erased);
  const PythonApi& python = cell.python;
  PythonObject object = python.item(python.modules(), "IPython.core.interactiveshell");
  python.add_reference(object);
  for (const char* name : {"InteractiveShell", "_instance", "compile", "_filename_map"}) {
    if (object != nullptr)
      python.drop_reference(std::exchange(object, python.attribute(object, name)));
  }
  PythonObject number = object != nullptr ? python.item(object, cell.file.c_str()) : nullptr;
  if (number != nullptr) cell.number = static_cast<int>(python.as_long(number));
  python.drop_reference(object);
  python.clear_error();
  if (cell.number >= 0) trace_cell(cell.file, cell.number);
  return 0;
} catch (const std::bad_alloc&) {
  return 0;
}

}  // namespace

void ask_for_cell_number(const std::string& file, void* python_library) {
  known_cells().find_or_add(Digest().add(file), [&] {
    auto* cell = new Cell{file, {}};
    if (cell->python.load(python_library)) cell->python.add_pending_call(look_up_number, cell);
    return cell;
  });
}

std::optional<int> cell_number(const std::string& file) {
  Cell* const* cell = known_cells().find(Digest().add(file));
  if (cell == nullptr || (*cell)->number < 0) return std::nullopt;
  return (*cell)->number.load();
}

}  // namespace vramshim
