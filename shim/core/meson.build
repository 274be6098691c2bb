shim_sources += files(
  'allocate.cpp',
  'annotations.cpp',
  'device.cpp',
  'free.cpp',
  'hook.cpp',
  'lifetimes.cpp',
  'overhead.cpp',
  'process.cpp',
  'query.cpp',
  'vendor.cpp',
  'vendor_pools.cpp',
  'vmm.cpp',
)
