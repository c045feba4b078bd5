#pragma once

namespace gradcheck::python {

/// While one lives, malloc's heap does not grow for a large block. Such a block comes from what the
/// heap has already, or else is mapped by itself and given back when it is freed.
///
/// Each step of a reference makes a new array. Mapping each costs more than the step's arithmetic.
/// But a heap that may grow does so without bound, since glibc cannot fit an aligned block into the
/// hole that one of the same size has left.
class BoundedHeap {
  public:
    BoundedHeap();
    BoundedHeap(const BoundedHeap&) = delete;
    BoundedHeap& operator=(const BoundedHeap&) = delete;
    ~BoundedHeap();

    /// Leaves this many bytes free in the heap, in one piece. They cost nothing until they are
    /// used.
    void reserve(double bytes);

  private:
    double reserved_ = 0;
};

} // namespace gradcheck::python
