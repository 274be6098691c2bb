pool_sources = files(
  'allowance.cpp',
  'bins.cpp',
  'context.cpp',
  'fence.cpp',
  'heap.cpp',
  'pool.cpp',
  'pool_evict.cpp',
  'pool_free.cpp',
  'pool_hit.cpp',
  'pool_miss.cpp',
  'pool_query.cpp',
  'pool_refuse.cpp',
  'pool_resident.cpp',
  'pool_shed.cpp',
  'records.cpp',
  'stock.cpp',
)
pool_library = static_library('pool', pool_sources, dependencies: base, kwargs: library_folder)
