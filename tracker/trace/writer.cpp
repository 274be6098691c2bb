#include "tracker/trace/writer.h"

namespace vramshim {

void start_trace(const ReportFile&) {}
void trace_allocation(const Account&, const Allocation&, StreamId) {}
void trace_free(const Account&, const Allocation&, StreamId, Ending) {}
void trace_ledger(const Account&) {}
void trace_refusal(const Refusal&) {}
void finish_trace() {}

}  // namespace vramshim
