// Enforces one cap. Bytes are promised before the driver is asked, so threads cannot race past it.
#pragma once

#include <algorithm>

#include "base/units.h"
#include "tracker/figure.h"

namespace vramshim {

// Its owner's lock guards it.
class Ledger {
 public:
  explicit Ledger(size_t cap) : cap_(cap) {}

  size_t cap() const { return cap_; }
  bool is_capped() const { return cap_ != unlimited; }
  size_t reserved() const { return held_ + vendor_reserved_; }
  size_t peak_reserved() const { return peak_reserved_; }
  size_t vendor_reserved() const { return vendor_reserved_; }
  size_t promised() const { return promised_; }

  size_t room() const {
    return is_capped() ? minus_or_zero(cap_, reserved() + promised_) : unlimited;
  }

  // What must be given back before `bytes` may be promised.
  size_t shortfall(size_t bytes) const {
    if (!is_capped()) return 0;
    return bytes > cap_ ? bytes : minus_or_zero(reserved() + promised_ + bytes, cap_);
  }

  void promise(size_t bytes) { promised_ += bytes; }
  void withdraw(size_t bytes) { promised_ -= bytes; }

  void charge(size_t bytes) {
    held_ += bytes;
    peak_reserved_.raise_to(reserved());
  }
  void refund(size_t bytes) { held_ -= bytes; }

  // The vendor's own pools and graphs grow and shrink unseen, so their size is read, not summed.
  void set_vendor_reserved(size_t bytes) {
    vendor_reserved_.set(bytes);
    peak_reserved_.raise_to(reserved());
  }

 private:
  size_t cap_;
  size_t promised_ = 0;
  Figure held_;
  Figure vendor_reserved_;
  Figure peak_reserved_;
};

}  // namespace vramshim
