// Steps on streams and graphs.
#include <stdlib.h>

#include "script.h"

static void stream(char** word) {
  named(word[0])->handle = must_create_stream();
  note((size_t)handle_of(word[0]), "%s.handle", word[0]);
}

static void destroy(char** word) { CHECK(gpu_stream_destroy(handle_of(word[0]))); }
static void wait_for(char** word) { CHECK(gpu_stream_wait(handle_of(word[0]))); }

static void hold(char** word) {
  struct thing* held = named(word[0]);
  held->work = calloc(1, sizeof *held->work);
  REQUIRE(held->work);
  start_work(held->work, held->handle, word[1] ? (int)number(word[1]) : UNTIL_RELEASED);
}

static void let_go(char** word) { named(word[0])->work->released = true; }
static void done(char** word) { note(named(word[1])->work->done, "%s", word[0]); }

static void capture(char** word) {
  CHECK(gpu_capture_begin(handle_of(word[0]), word[1] ? number(word[1]) : GPU_CAPTURE_GLOBAL));
}

static void fail_capture(char** word) {
  CHECK(gpu_capture_begin(handle_of(word[0]), GPU_CAPTURE_GLOBAL));
  gpu_stream_wait(handle_of(word[0]));
  say(gpu_capture_end(handle_of(word[0])), "%s.capture", word[0]);
}

static void graph(char** word) {
  CHECK(gpu_graph_finish(&named(word[0])->handle, handle_of(word[1])));
}

static void launch(char** word) {
  const int code = gpu_graph_launch(handle_of(word[0]), handle_of(word[1]));
  if (word[2]) {
    say(code, "%s", word[2]);
  } else {
    CHECK(code);
  }
}

const struct scenario stream_steps[] = {
    {"stream", stream},    // NAME: a non-blocking stream on the current device
    {"destroy", destroy},  // STREAM
    {"wait", wait_for},    // STREAM
    {"hold", hold},        // STREAM [MILLISECONDS]: keep it busy, by default until it is let go
    {"let-go", let_go},    // STREAM
    {"done", done},        // LABEL STREAM: whether the work that held it has ended
    {"capture", capture},  // STREAM [MODE]
    {"graph", graph},      // NAME STREAM: end the capture
    {"launch", launch},    // GRAPH STREAM [LABEL]: with a label it may fail
    {"fail-capture", fail_capture},  // STREAM: begin one, invalidate it and end it
    {NULL, NULL},
};
