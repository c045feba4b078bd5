#include "base/core/memory.hpp"

#include "base/core/parallel.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <list>
#include <mutex>
#include <utility>

namespace gradcheck {
namespace {

constexpr std::size_t huge_page = std::size_t{1} << 21U;

constexpr std::size_t cache_line = 64;

std::size_t rounded_up(std::size_t bytes, std::size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

void prefer_huge_pages([[maybe_unused]] void* first, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
    madvise(first, bytes, MADV_HUGEPAGE);
#endif
}

std::shared_ptr<std::byte> fresh_block(std::size_t bytes) {
    const std::size_t alignment = bytes >= huge_page ? huge_page : cache_line;
    const auto block = std::make_shared_for_overwrite<std::byte[]>(bytes + alignment);
    std::byte* first = block.get() + (-reinterpret_cast<std::uintptr_t>(block.get()) % alignment);
    if (bytes >= huge_page) {
        prefer_huge_pages(first, bytes);
    }
    return {block, first};
}

/// A huge page is faulted in about as fast as twenty small ones, so smaller blocks share one. It
/// is freed with the last of them.
std::shared_ptr<std::byte> in_huge_pages(std::size_t bytes) {
    if (bytes >= huge_page) {
        return fresh_block(bytes);
    }
    thread_local std::shared_ptr<std::byte> page;
    thread_local std::size_t used = huge_page;
    if (used + bytes > huge_page) {
        page = fresh_block(huge_page);
        used = 0;
    }
    return {page, page.get() + std::exchange(used, used + rounded_up(bytes, cache_line))};
}

/// Blocks that are kept for reuse. malloc gives them back to the system, and faulting pages in
/// again costs more than the arithmetic that fills them.
class Pool : public std::enable_shared_from_this<Pool> {
  public:
    /// When no block is in use, it keeps at most `reserve` bytes.
    explicit Pool(std::size_t reserve) : reserve_(reserve) {}

    std::shared_ptr<std::byte> lease(std::size_t bytes) {
        Block block = take(bytes);
        std::byte* first = block.memory.get();
        return {first, [pool = shared_from_this(), block = std::move(block)](std::byte*) mutable {
                    pool->give_back(std::move(block));
                }};
    }

  private:
    struct Block {
        std::shared_ptr<std::byte> memory;
        std::size_t bytes = 0;
    };

    Block take(std::size_t bytes) {
        std::list<Block> dropped;
        const std::scoped_lock lock(mutex_);
        auto best = idle_.end();
        for (auto block = idle_.begin(); block != idle_.end(); ++block) {
            if (block->bytes >= bytes && block->bytes <= bytes * 9 / 4 &&
                (best == idle_.end() || block->bytes < best->bytes)) {
                best = block;
                if (block->bytes == bytes) {
                    break;
                }
            }
        }
        Block block = best == idle_.end() ? Block{in_huge_pages(bytes), bytes} : std::move(*best);
        if (best != idle_.end()) {
            idle_.erase(best);
        } else {
            held_ += bytes;
        }
        // The pool never holds much more than was once in use at the same time.
        in_use_ += block.bytes;
        peak_ = std::max(peak_, in_use_);
        while (held_ >
               peak_ + std::max(peak_ / 8, std::min(peak_ / 2, 32 * huge_page)) + reserve_) {
            held_ -= idle_.back().bytes;
            dropped.splice(dropped.end(), idle_, std::prev(idle_.end()));
        }
        return block;
    }

    void give_back(Block block) {
        const std::scoped_lock lock(mutex_);
        in_use_ -= block.bytes;
        idle_.push_front(std::move(block));
        if (in_use_ == 0 && held_ > reserve_) {
            idle_.clear();
            held_ = peak_ = 0;
        }
    }

    std::size_t reserve_;
    std::mutex mutex_;
    std::list<Block> idle_; ///< Newest first.
    std::size_t in_use_ = 0;
    std::size_t peak_ = 0;
    std::size_t held_ = 0;
};

} // namespace

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
    constexpr std::size_t smallest_pooled = std::size_t{1} << 14U;
    constexpr std::size_t largest_cached = std::size_t{1} << 19U;
    if (bytes < smallest_pooled) {
        return fresh_block(bytes);
    }
    if (bytes < largest_cached) {
        // These fit a cache, so they stay with the core that wrote them.
        thread_local const auto own = std::make_shared<Pool>(12 * huge_page);
        return own->lease(bytes);
    }
    static const auto common = std::make_shared<Pool>(0);
    return common->lease(bytes > huge_page / 2 ? rounded_up(bytes, huge_page) : bytes);
}

std::shared_ptr<std::byte> allocate_zeros(std::size_t bytes) {
    std::shared_ptr<std::byte> block = allocate(bytes);
    parallel_ranges(static_cast<Index>(bytes), Index{1} << 18, [&](Index begin, Index end) {
        std::memset(block.get() + begin, 0, end - begin);
    });
    return block;
}

std::shared_ptr<std::byte> map_zeros(std::size_t bytes) {
    void* first = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (first == MAP_FAILED) {
        throw std::bad_alloc();
    }
    prefer_huge_pages(first, bytes);
    return {static_cast<std::byte*>(first), [bytes](std::byte* mapped) { munmap(mapped, bytes); }};
}

} // namespace gradcheck
