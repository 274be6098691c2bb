// AMD's extensions to HSA. ROCm 5.2 lacks the functions below, so the simulator gives them types of
// its own, and the declarations in newer headers are moved out of the way.
#pragma once

#define hsa_amd_memory_async_copy_on_engine declared_memory_async_copy_on_engine
#define hsa_amd_vmem_address_reserve declared_vmem_address_reserve
#define hsa_amd_vmem_address_free declared_vmem_address_free
#define hsa_amd_vmem_handle_create declared_vmem_handle_create
#define hsa_amd_vmem_handle_release declared_vmem_handle_release
#define hsa_amd_vmem_map declared_vmem_map
#define hsa_amd_vmem_unmap declared_vmem_unmap
#define hsa_amd_vmem_set_access declared_vmem_set_access
#define hsa_amd_vmem_get_access declared_vmem_get_access
#define hsa_amd_vmem_export_shareable_handle declared_vmem_export_shareable_handle
#define hsa_amd_vmem_import_shareable_handle declared_vmem_import_shareable_handle
#include <hsa/hsa_ext_amd.h>
#undef hsa_amd_memory_async_copy_on_engine
#undef hsa_amd_vmem_address_reserve
#undef hsa_amd_vmem_address_free
#undef hsa_amd_vmem_handle_create
#undef hsa_amd_vmem_handle_release
#undef hsa_amd_vmem_map
#undef hsa_amd_vmem_unmap
#undef hsa_amd_vmem_set_access
#undef hsa_amd_vmem_get_access
#undef hsa_amd_vmem_export_shareable_handle
#undef hsa_amd_vmem_import_shareable_handle
