#include "core/memory.hpp"

#include "core/parallel.hpp"

#include <sys/mman.h>

#include <cstdint>
#include <cstring>

namespace gradcheck {

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
    // Faulting in small pages costs more than the arithmetic that fills them.
    constexpr std::size_t huge_page = std::size_t{1} << 21U;
    const std::size_t alignment = bytes >= huge_page ? huge_page : 64;
    const auto block = std::make_shared_for_overwrite<std::byte[]>(bytes + alignment);
    std::byte* first = block.get() + (-reinterpret_cast<std::uintptr_t>(block.get()) % alignment);
#ifdef MADV_HUGEPAGE
    if (bytes >= huge_page) {
        madvise(first, bytes, MADV_HUGEPAGE);
    }
#endif
    return {block, first};
}

std::shared_ptr<std::byte> allocate_zeros(std::size_t bytes) {
    std::shared_ptr<std::byte> block = allocate(bytes);
    parallel_ranges(static_cast<Index>(bytes), Index{1} << 21, [&](Index begin, Index end) {
        std::memset(block.get() + begin, 0, end - begin);
    });
    return block;
}

} // namespace gradcheck
