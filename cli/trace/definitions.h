// Fills the tables from the records that define things.
#pragma once

#include "cli/trace/fields.h"
#include "cli/trace/reader.h"

namespace vramshim::trace {

// Both throw Damage.
Process decode_process(Fields fields);
// Returns about how much memory that took. It passes over a type that it does not know.
size_t add_definition(Tables& tables, RecordType type, Fields fields);

}  // namespace vramshim::trace
