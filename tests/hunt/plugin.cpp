// A plugin that leaks. The tests build it in many ways, so it includes nothing.
using Allocate = int (*)(void**, unsigned long);

namespace shapes {

template <typename Cell>
struct Mesh {
  [[gnu::always_inline]] int grow(Allocate allocate) {
    return allocate(&cells, sizeof(Cell) << 20);  // in a template
  }
  void* cells = nullptr;
};

[[gnu::noinline]] static int build(Allocate allocate) {
  Mesh<float> mesh;
  const auto refine = [&]() __attribute__((noinline)) {
    return mesh.grow(allocate) + 1;  // in a lambda
  };
  return refine() + 1;  // in a static function
}

}  // namespace shapes

extern "C" int plugin_run(Allocate allocate) {
  return shapes::build(allocate) - 2;  // in an export
}
