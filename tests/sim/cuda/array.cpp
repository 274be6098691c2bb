// Arrays and mipmaps. They take device memory, but hold no data.
#include <algorithm>
#include <bit>

#include "capture.h"
#include "handles.h"

namespace gpusim {
namespace {

using Shape = CUDA_ARRAY3D_DESCRIPTOR;

constexpr size_t kMaxExtent = 131072;
constexpr unsigned kStacked = CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP;
constexpr unsigned kUnbacked = CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING;

struct Array {
  Context* context = nullptr;
  Shape shape{};
  size_t bytes = 0;
  bool is_level = false;  // of a mipmap, which owns it
  std::unique_ptr<Charge> charge;
  std::vector<CUarray> levels;
};

auto& arrays = *new Handles<CUarray, Array>;
auto& mipmaps = *new Handles<CUmipmappedArray, Array>;

size_t channel_size(CUarray_format format) {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return 4;
    default:
      return 0;
  }
}

size_t longest_side(const Shape& shape) {
  return std::max({shape.Width, shape.Height, (shape.Flags & kStacked) != 0 ? 0 : shape.Depth});
}

Shape level_shape(Shape shape, unsigned level) {
  const auto halve = [&](size_t& extent) {
    extent = extent == 0 ? 0 : std::max<size_t>(extent >> level, 1);
  };
  halve(shape.Width);
  halve(shape.Height);
  if ((shape.Flags & kStacked) == 0) halve(shape.Depth);
  return shape;
}

size_t bytes_of(const Shape& shape) {
  return channel_size(shape.Format) * shape.NumChannels * shape.Width *
         std::max<size_t>(shape.Height, 1) * std::max<size_t>(shape.Depth, 1);
}

CUresult check(const Shape& shape) {
  const unsigned channels = shape.NumChannels;
  REQUIRE(channel_size(shape.Format) > 0 && (channels == 1 || channels == 2 || channels == 4),
          INVALID_VALUE);
  REQUIRE(shape.Width > 0 && std::max(longest_side(shape), shape.Depth) <= kMaxExtent,
          INVALID_VALUE);
  const bool layered = (shape.Flags & CUDA_ARRAY3D_LAYERED) != 0;
  REQUIRE(layered ? shape.Depth > 0 : shape.Depth == 0 || shape.Height > 0, INVALID_VALUE);
  if ((shape.Flags & CUDA_ARRAY3D_CUBEMAP) != 0) {
    REQUIRE(shape.Width == shape.Height && (layered ? shape.Depth % 6 == 0 : shape.Depth == 6),
            INVALID_VALUE);
  }
  return CUDA_SUCCESS;
}

// Clamps `levels` to what the shape allows.
CUresult build(const void* handle, const Shape* shape, unsigned& levels, Array& array) {
  TRY(current_context(array.context));
  REQUIRE(handle && shape, INVALID_VALUE);
  TRY(check(*shape));
  TRY(check_unsafe_call());
  array.shape = *shape;
  levels = std::clamp<unsigned>(levels, 1, std::bit_width(longest_side(*shape)));
  for (unsigned i = 0; i < levels; ++i) array.bytes += bytes_of(level_shape(*shape, i));
  array.bytes = device_rounding(array.bytes);
  if ((shape->Flags & kUnbacked) != 0) return CUDA_SUCCESS;
  array.charge = Charge::take(array.context->device, array.bytes);
  return array.charge ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult create_3d(CUarray* handle, const Shape* shape) {
  const auto array = std::make_shared<Array>();
  unsigned levels = 1;
  TRY(build(handle, shape, levels, *array));
  *handle = arrays.add(array);
  return CUDA_SUCCESS;
}

CUresult create_2d(CUarray* handle, const CUDA_ARRAY_DESCRIPTOR* flat) {
  REQUIRE(flat, INVALID_VALUE);
  const Shape shape{flat->Width, flat->Height, 0, flat->Format, flat->NumChannels, 0};
  return create_3d(handle, &shape);
}

CUresult create_mipmap(CUmipmappedArray* handle, const Shape* shape, unsigned levels) {
  const auto mipmap = std::make_shared<Array>();
  TRY(build(handle, shape, levels, *mipmap));
  for (unsigned i = 0; i < levels; ++i) {
    const auto level = std::make_shared<Array>();
    level->context = mipmap->context;
    level->shape = level_shape(*shape, i);
    level->is_level = true;
    mipmap->levels.push_back(arrays.add(level));
  }
  *handle = mipmaps.add(mipmap);
  return CUDA_SUCCESS;
}

template <class Handle>
CUresult destroy(Handles<Handle, Array>& table, Handle handle) {
  const auto array = table.find(handle);
  REQUIRE(array && !array->is_level, INVALID_HANDLE);
  TRY(check_unsafe_call());
  table.remove(handle);
  for (CUarray level : array->levels) arrays.remove(level);
  wait_for(all_work(*array->context));
  return CUDA_SUCCESS;
}

CUresult destroy_array(CUarray handle) { return destroy(arrays, handle); }
CUresult destroy_mipmap(CUmipmappedArray handle) { return destroy(mipmaps, handle); }

CUresult get_level(CUarray* level, CUmipmappedArray handle, unsigned index) {
  const auto mipmap = mipmaps.find(handle);
  REQUIRE(mipmap, INVALID_HANDLE);
  REQUIRE(level && index < mipmap->levels.size(), INVALID_VALUE);
  *level = mipmap->levels[index];
  return CUDA_SUCCESS;
}

CUresult get_shape(Shape* shape, CUarray handle) {
  const auto array = arrays.find(handle);
  REQUIRE(array, INVALID_HANDLE);
  REQUIRE(shape, INVALID_VALUE);
  *shape = array->shape;
  return CUDA_SUCCESS;
}

CUresult get_flat_shape(CUDA_ARRAY_DESCRIPTOR* flat, CUarray handle) {
  Shape shape;
  TRY(get_shape(&shape, handle));
  REQUIRE(flat && shape.Depth == 0, INVALID_VALUE);
  *flat = {shape.Width, shape.Height, shape.Format, shape.NumChannels};
  return CUDA_SUCCESS;
}

CUresult requirements(CUDA_ARRAY_MEMORY_REQUIREMENTS* out, const Array* array) {
  REQUIRE(out && array && (array->shape.Flags & CUDA_ARRAY3D_DEFERRED_MAPPING), INVALID_VALUE);
  *out = {array->bytes, 65536, {}};
  return CUDA_SUCCESS;
}

CUresult array_requirements(CUDA_ARRAY_MEMORY_REQUIREMENTS* out, CUarray handle, CUdevice) {
  return requirements(out, arrays.find(handle).get());
}

CUresult mipmap_requirements(CUDA_ARRAY_MEMORY_REQUIREMENTS* out, CUmipmappedArray handle,
                             CUdevice) {
  return requirements(out, mipmaps.find(handle).get());
}

}  // namespace

void destroy_arrays(const Context& context) {
  const auto owned = [&](const Array& array) { return array.context == &context; };
  arrays.remove_if(owned);
  mipmaps.remove_if(owned);
}

EXPORT(cuArrayCreate_v2, 3020, create_2d, 2);
EXPORT(cuArray3DCreate_v2, 3020, create_3d, 2);
EXPORT(cuArrayDestroy, 2000, destroy_array, 1);
EXPORT(cuArrayGetDescriptor_v2, 3020, get_flat_shape, 2);
EXPORT(cuArray3DGetDescriptor_v2, 3020, get_shape, 2);
EXPORT(cuArrayGetMemoryRequirements, 11060, array_requirements, 3);
EXPORT(cuMipmappedArrayCreate, 5000, create_mipmap, 3);
EXPORT(cuMipmappedArrayDestroy, 5000, destroy_mipmap, 1);
EXPORT(cuMipmappedArrayGetLevel, 5000, get_level, 3);
EXPORT(cuMipmappedArrayGetMemoryRequirements, 11060, mipmap_requirements, 3);

}  // namespace gpusim
