// Loads, runs and unloads each plugin in turn, so that the next may take its addresses.
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <stdio.h>

int main(int argc, char** argv) {
  for (int index = 1; index < argc; ++index) {
    void* plugin = dlopen(argv[index], RTLD_NOW);
    if (plugin == NULL) {
      fprintf(stderr, "%s\n", dlerror());
      return 1;
    }
    int (*run)(void*) = dlsym(plugin, "plugin_run");
    if (run((void*)hipMalloc) != 0 || dlclose(plugin) != 0) return 1;
  }
  return 0;
}
