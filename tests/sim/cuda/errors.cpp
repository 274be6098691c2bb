// The names of the codes that the simulator returns, and of those that tests are likely to inject.
#include "api.h"

namespace gpusim {
namespace {

struct Error {
  CUresult code;
  const char* name;
  const char* text;
};

#define ERROR(name, text) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, text}

constexpr Error kErrors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid value"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "not initialized"),
    ERROR(DEINITIALIZED, "deinitialized"),
    ERROR(NO_DEVICE, "no device"),
    ERROR(INVALID_DEVICE, "invalid device"),
    ERROR(INVALID_IMAGE, "invalid image"),
    ERROR(INVALID_CONTEXT, "invalid context"),
    ERROR(MAP_FAILED, "map failed"),
    ERROR(ECC_UNCORRECTABLE, "ecc uncorrectable"),
    ERROR(PEER_ACCESS_UNSUPPORTED, "peer access unsupported"),
    ERROR(UNSUPPORTED_EXEC_AFFINITY, "unsupported exec affinity"),
    ERROR(FILE_NOT_FOUND, "file not found"),
    ERROR(OPERATING_SYSTEM, "operating system"),
    ERROR(INVALID_HANDLE, "invalid handle"),
    ERROR(ILLEGAL_STATE, "illegal state"),
    ERROR(NOT_FOUND, "not found"),
    ERROR(NOT_READY, "not ready"),
    ERROR(ILLEGAL_ADDRESS, "illegal address"),
    ERROR(LAUNCH_OUT_OF_RESOURCES, "launch out of resources"),
    ERROR(LAUNCH_TIMEOUT, "launch timeout"),
    ERROR(PEER_ACCESS_ALREADY_ENABLED, "peer access already enabled"),
    ERROR(PEER_ACCESS_NOT_ENABLED, "peer access not enabled"),
    ERROR(PRIMARY_CONTEXT_ACTIVE, "primary context active"),
    ERROR(CONTEXT_IS_DESTROYED, "context is destroyed"),
    ERROR(HOST_MEMORY_ALREADY_REGISTERED, "host memory already registered"),
    ERROR(HOST_MEMORY_NOT_REGISTERED, "host memory not registered"),
    ERROR(LAUNCH_FAILED, "launch failed"),
    ERROR(NOT_PERMITTED, "not permitted"),
    ERROR(NOT_SUPPORTED, "not supported"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "stream capture unsupported"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "stream capture invalidated"),
    ERROR(STREAM_CAPTURE_MERGE, "stream capture merge"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "stream capture unmatched"),
    ERROR(STREAM_CAPTURE_UNJOINED, "stream capture unjoined"),
    ERROR(STREAM_CAPTURE_ISOLATION, "stream capture isolation"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "stream capture implicit"),
    ERROR(CAPTURED_EVENT, "captured event"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "stream capture wrong thread"),
    ERROR(UNKNOWN, "unknown"),
};

template <const char* Error::* field>
CUresult describe(CUresult code, const char** out) {
  REQUIRE(out, INVALID_VALUE);
  *out = nullptr;
  for (const Error& error : kErrors) {
    if (error.code == code) *out = error.*field;
  }
  return *out != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

EXPORT_AS(kBeforeInit, cuGetErrorName, 6000, describe<&Error::name>, 2);
EXPORT_AS(kBeforeInit, cuGetErrorString, 6000, describe<&Error::text>, 2);

}  // namespace gpusim
