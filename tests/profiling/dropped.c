// The linker drops this and moves its debug information to address 0, where it covers live code.
__attribute__((visibility("hidden"))) void never_called(void) { __asm__ volatile(".skip 65536"); }
