// The program's NVTX and ROCTX ranges become the trace's phases. NVTX is a set of headers that
// calls the tool named by a variable; ROCTX is a library, whose functions we stand in for.
#include <fmt/core.h>

#include <utility>

#include "base/run.h"
#include "base/text.h"
#include "shim/core/hook.h"
#include "tracker/stacks/digest_table.h"
#include "tracker/trace/writer.h"

namespace vramshim {
namespace {

bool is_tracing() {
  static const bool is_asked_for = any_variable_starts_with({"VRAMSHIM_TRACE="});
  return is_asked_for && !ReentrancyGuard::already();
}

void if_tracing(FunctionRef<void()> work) {
  if (!is_tracing()) return;
  guarded_inside(success, [&] {
    if (process::start()) work();
    return success;
  });
}

void begin_range(PhaseKey key, FunctionRef<std::string()> name) {
  if_tracing([&] { trace_phase_begin(name(), key); });
}

void end_range(PhaseKey key) {
  if_tracing([&] { trace_phase_end(key); });
}

std::string name_of(const char* text) { return text != nullptr ? text : ""; }

std::string name_of(const wchar_t* text) {
  std::string name;
  for (; text != nullptr && *text != 0; ++text) append_utf8(name, static_cast<uint32_t>(*text));
  return name;
}

namespace nvtx {

// A tool gives out the handles of domains and of registered texts.
using Handle = const std::string*;

// The start of nvtxEventAttributes_t.
struct Attributes {
  enum { ascii = 1, unicode = 2, registered = 3 };
  std::array<uint32_t, 8> before;
  int32_t message_type;
  const void* message;
};

constexpr int not_tracked = -2;  // what a push and a pop return with no tool
constexpr char default_domain = 0;
constinit std::atomic<uint64_t> ranges_started = 0;

std::string message_of(const Attributes* attributes) {
  const void* message = attributes != nullptr ? attributes->message : nullptr;
  switch (message != nullptr ? attributes->message_type : 0) {
    case Attributes::ascii:
      return name_of(static_cast<const char*>(message));
    case Attributes::unicode:
      return name_of(static_cast<const wchar_t*>(message));
    case Attributes::registered:
      return *static_cast<Handle>(message);
    default:
      return "";
  }
}

template <class Text>
std::string full_name(Handle domain, Text text) {
  std::string name;
  if constexpr (std::is_same_v<Text, const Attributes*>) {
    name = message_of(text);
  } else {
    name = name_of(text);
  }
  return domain == nullptr ? name : fmt::format("{}: {}", *domain, name);
}

PhaseKey nesting_of(Handle domain) {
  return {domain != nullptr ? static_cast<const void*>(domain) : &default_domain};
}

template <class Text>
Handle handle_for(Text text) {
  static DigestTable<std::string, 256> texts;
  return guarded(Handle(), [&] {
    const Digest key = Digest().add(name_of(text));
    return &std::as_const(texts.find_or_add(key, [&] { return name_of(text); }));
  });
}

template <class Text>
Handle register_text(Handle /*domain*/, Text text) {
  return handle_for(text);
}

template <class Text>
uint64_t start_in(Handle domain, Text text) {
  const uint64_t range = ++ranges_started;
  begin_range({&default_domain, range}, [&] { return full_name(domain, text); });
  return range;
}
template <class Text>
int push_in(Handle domain, Text text) {
  begin_range(nesting_of(domain), [&] { return full_name(domain, text); });
  return not_tracked;
}
void end_in(Handle /*domain*/, uint64_t number) { end_range({&default_domain, number}); }
int pop_in(Handle domain) { return end_range(nesting_of(domain)), not_tracked; }

template <class Text>
uint64_t start(Text text) {
  return start_in(nullptr, text);
}
template <class Text>
int push(Text text) {
  return push_in(nullptr, text);
}
void end(uint64_t number) { end_in(nullptr, number); }
int pop() { return pop_in(nullptr); }

// NvtxExportTableCallbacks. The numbers below are those of nvtxTypes.h.
struct Callbacks {
  size_t size;
  int (*function_table)(int module, void**** table, unsigned* size);

  void set(int module, unsigned number, auto* function) const {
    void*** table = nullptr;
    unsigned size = 0;
    if (function_table(module, &table, &size) != 0 && number < size && table[number] != nullptr) {
      *table[number] = reinterpret_cast<void*>(function);
    }
  }
};

void attach(const Callbacks& callbacks) {
  enum { core = 1, domains = 5 };
  callbacks.set(core, 4, &start<const Attributes*>);
  callbacks.set(core, 5, &start<const char*>);
  callbacks.set(core, 6, &start<const wchar_t*>);
  callbacks.set(core, 7, &end);
  callbacks.set(core, 8, &push<const Attributes*>);
  callbacks.set(core, 9, &push<const char*>);
  callbacks.set(core, 10, &push<const wchar_t*>);
  callbacks.set(core, 11, &pop);
  callbacks.set(domains, 2, &start_in<const Attributes*>);
  callbacks.set(domains, 3, &end_in);
  callbacks.set(domains, 4, &push_in<const Attributes*>);
  callbacks.set(domains, 5, &pop_in);
  callbacks.set(domains, 10, &register_text<const char*>);
  callbacks.set(domains, 11, &register_text<const wchar_t*>);
  callbacks.set(domains, 12, &handle_for<const char*>);
  callbacks.set(domains, 13, &handle_for<const wchar_t*>);
}

}  // namespace nvtx

namespace roctx {

constexpr std::array sonames{"librocprofiler-sdk-roctx.so.1", "librocprofiler-sdk-roctx.so.0",
                             "libroctx64.so.4", "libroctx64.so.1", "libroctx64.so"};
constinit VendorLibrary library({sonames, "roctxMarkA"});

// A program that has no such library can have found our export by its name.
template <class Result, class... Args>
Result pass_on(std::atomic<void*>& real, const char* name, Args... args) {
  if (real == nullptr) real = with_stack_room([&] { return library.next_function(name); });
  void* function = real;
  return function != nullptr ? reinterpret_cast<Result (*)(Args...)>(function)(args...) : Result();
}

}  // namespace roctx

}  // namespace
}  // namespace vramshim

using namespace vramshim;

#pragma GCC visibility push(default)
extern "C" {

int InitializeInjectionNvtx2(const void* (*export_table)(uint32_t number)) {
  const auto* callbacks = static_cast<const nvtx::Callbacks*>(export_table(1));
  if (callbacks == nullptr || !is_tracing()) return 0;
  nvtx::attach(*callbacks);
  return 1;
}

int roctxRangePushA(const char* name) {
  static constinit std::atomic<void*> real = nullptr;
  begin_range({&roctx::library}, [&] { return name_of(name); });
  return roctx::pass_on<int>(real, __func__, name);
}

int roctxRangePop() {
  static constinit std::atomic<void*> real = nullptr;
  end_range({&roctx::library});
  return roctx::pass_on<int>(real, __func__);
}

uint64_t roctxRangeStartA(const char* name) {
  static constinit std::atomic<void*> real = nullptr;
  const auto range = roctx::pass_on<uint64_t>(real, __func__, name);
  begin_range({&roctx::library, range}, [&] { return name_of(name); });
  return range;
}

void roctxRangeStop(uint64_t range) {
  static constinit std::atomic<void*> real = nullptr;
  end_range({&roctx::library, range});
  roctx::pass_on<void>(real, __func__, range);
}

}  // extern "C"
#pragma GCC visibility pop
