#include "python/bounded_heap.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>

namespace gradcheck::python {
namespace {

constexpr int smallest_mapped = 64 << 10;
/// Half of what Linux allows a process.
constexpr int most_mapped = 1 << 15;

/// glibc's default, and the thresholds that it reaches by itself once large blocks are freed.
constexpr int usual_most_mapped = 1 << 16;
constexpr int usual_smallest_mapped = 32 << 20;
constexpr int usual_idle_bytes = 64 << 20;

std::atomic<int> bounded_heaps = 0;

} // namespace

BoundedHeap::BoundedHeap() {
    ++bounded_heaps;
    mallopt(M_MMAP_THRESHOLD, smallest_mapped);
    mallopt(M_MMAP_MAX, most_mapped);
    mallopt(M_TRIM_THRESHOLD, -1);
}

BoundedHeap::~BoundedHeap() {
    if (--bounded_heaps == 0) {
        mallopt(M_MMAP_THRESHOLD, usual_smallest_mapped);
        mallopt(M_MMAP_MAX, usual_most_mapped);
        mallopt(M_TRIM_THRESHOLD, usual_idle_bytes);
    }
    if (reserved_ > usual_idle_bytes) {
        malloc_trim(0);
    }
}

void BoundedHeap::reserve(double bytes) {
    reserved_ += bytes;
    const auto size = static_cast<std::size_t>(bytes);
    mallopt(M_MMAP_MAX, 0);
    auto* block = static_cast<char*>(std::malloc(size));
    mallopt(M_MMAP_MAX, most_mapped);
    const auto page = static_cast<std::size_t>(getpagesize());
    if (block != nullptr && size > page) {
        madvise(block + (-reinterpret_cast<std::uintptr_t>(block) % page), size - page,
                MADV_HUGEPAGE);
    }
    std::free(block);
}

} // namespace gradcheck::python
