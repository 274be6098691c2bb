// Images, and the copies that have a shape.
#include "images.h"

#include "extensions.h"

#include <algorithm>

#include "entry.h"

namespace sim {
namespace {

constexpr size_t kRowAlignment = 256;

// Zero for the formats that HIP never asks for.
size_t element_size(hsa_ext_image_format_t format) {
  // By hsa_ext_image_channel_type_t and hsa_ext_image_channel_order_t.
  constexpr size_t kChannelBytes[] = {1, 2, 1, 2, 0, 0, 0, 0, 1, 2, 4, 1, 2, 4, 2, 4};
  constexpr size_t kChannels[] = {1, 1, 0, 2, 0, 2, 0, 0, 4, 4, 4, 4, 0, 0, 4, 4, 1, 1, 1};
  if (format.channel_type >= std::size(kChannelBytes)) return 0;
  if (format.channel_order >= std::size(kChannels)) return 0;
  return kChannelBytes[format.channel_type] * kChannels[format.channel_order];
}

Image lay_out(const hsa_ext_image_descriptor_t& shape, const void* data, size_t row_pitch,
              size_t slice_pitch) {
  const size_t element = element_size(shape.format);
  if (row_pitch == 0) {
    row_pitch = (shape.width * element + kRowAlignment - 1) / kRowAlignment * kRowAlignment;
  }
  if (slice_pitch == 0) slice_pitch = row_pitch * std::max<size_t>(shape.height, 1);
  return {{bytes(data), row_pitch, slice_pitch}, element};
}

hsa_status_t unsupported() {
  return static_cast<hsa_status_t>(HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED);
}

hsa_status_t create(const Image& image, hsa_ext_image_t* out) {
  if (image.element_size == 0) return unsupported();
  return put(out, address_of(new Image(image)));
}

// The image's side, the host's side and the extent of an import or export.
struct Transfer {
  Transfer(hsa_ext_image_t handle, const hsa_ext_image_region_t& region, const void* memory,
           size_t row_pitch, size_t slice_pitch) {
    const Image& whole = *from_handle<Image>(handle);
    image = whole.at(region.offset.x, region.offset.y, region.offset.z);
    extent = {region.range.x * whole.element_size, std::max(region.range.y, 1U),
              std::max(region.range.z, 1U)};
    row_pitch = std::max(row_pitch, extent.bytes);
    host = {bytes(memory), row_pitch, std::max(slice_pitch, row_pitch * extent.rows)};
  }

  Surface image{};
  Surface host{};
  Extent extent{};
};

Surface surface_at(const hsa_pitched_ptr_t& pointer, const hsa_dim3_t& offset) {
  return Surface{bytes(pointer.base), pointer.pitch, pointer.slice}.at(offset.x, offset.y,
                                                                       offset.z);
}

}  // namespace
}  // namespace sim

using namespace sim;

hsa_status_t hsa_ext_image_data_get_info(hsa_agent_t, const hsa_ext_image_descriptor_t* shape,
                                         hsa_access_permission_t, hsa_ext_image_data_info_t* out) {
  SIM_ENTER();
  const Image image = lay_out(*shape, nullptr, 0, 0);
  if (image.element_size == 0) return unsupported();
  const auto slices = std::max<size_t>({shape->depth, shape->array_size, 1});
  *out = {image.surface.slice_pitch * slices, kRowAlignment};
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_ext_image_create(hsa_agent_t, const hsa_ext_image_descriptor_t* shape,
                                  const void* data, hsa_access_permission_t, hsa_ext_image_t* out) {
  SIM_ENTER();
  return create(lay_out(*shape, data, 0, 0), out);
}

hsa_status_t hsa_ext_image_create_with_layout(hsa_agent_t, const hsa_ext_image_descriptor_t* shape,
                                              const void* data, hsa_access_permission_t,
                                              hsa_ext_image_data_layout_t, size_t row_pitch,
                                              size_t slice_pitch, hsa_ext_image_t* out) {
  SIM_ENTER();
  return create(lay_out(*shape, data, row_pitch, slice_pitch), out);
}

hsa_status_t hsa_ext_image_destroy(hsa_agent_t, hsa_ext_image_t image) {
  SIM_ENTER();
  delete from_handle<Image>(image);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_ext_image_import(hsa_agent_t, const void* from, size_t row_pitch,
                                  size_t slice_pitch, hsa_ext_image_t image,
                                  const hsa_ext_image_region_t* region) {
  SIM_ENTER();
  const Transfer transfer(image, *region, from, row_pitch, slice_pitch);
  copy(transfer.image, transfer.host, transfer.extent);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_ext_image_export(hsa_agent_t, hsa_ext_image_t image, void* to, size_t row_pitch,
                                  size_t slice_pitch, const hsa_ext_image_region_t* region) {
  SIM_ENTER();
  const Transfer transfer(image, *region, to, row_pitch, slice_pitch);
  copy(transfer.host, transfer.image, transfer.extent);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_async_copy_rect(const hsa_pitched_ptr_t* to,
                                            const hsa_dim3_t* to_offset,
                                            const hsa_pitched_ptr_t* from,
                                            const hsa_dim3_t* from_offset, const hsa_dim3_t* range,
                                            hsa_agent_t, hsa_amd_copy_direction_t, uint32_t count,
                                            const hsa_signal_t* after, hsa_signal_t done) {
  SIM_ENTER();
  const Surface target = surface_at(*to, *to_offset);
  const Surface source = surface_at(*from, *from_offset);
  const Extent extent{range->x, range->y, range->z};
  return start_copy([=] { copy(target, source, extent); }, count, after, done);
}
