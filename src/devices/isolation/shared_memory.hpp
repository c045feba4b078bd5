#pragma once

#include "devices/isolation/descriptor.hpp"

#include <gradcheck/tensor.hpp>

#include <memory>

namespace gradcheck::isolation {

/// The file in memory through which tensors cross. The supervisor only reads and writes it, so that
/// nothing a worker does to it can fault there. No region is used twice, so that a pointer that a
/// kernel wrongly keeps cannot spoil a later call.
class SharedMemory {
  public:
    struct Region {
        Index offset = 0;
        std::size_t bytes = 0;
    };

    SharedMemory();

    [[nodiscard]] int descriptor() const { return file_.get(); }

    Region reserve(std::size_t bytes);
    void release(Region region) const;
    /// These throw Error.
    void write(Region region, const std::byte* data) const;
    void read(Region region, std::byte* data) const;

  private:
    Descriptor file_;
    Index end_ = 0;
};

/// In the worker: the region, between fences that fault when touched.
std::shared_ptr<std::byte> map_fenced(int descriptor, SharedMemory::Region region);

} // namespace gradcheck::isolation
