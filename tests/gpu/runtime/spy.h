// Notes which of the driver's memory functions get called, independently of the shim.
#pragma once

#include <string>

// The exports called since the last time, each named once, or "none".
std::string take_driver_calls();
