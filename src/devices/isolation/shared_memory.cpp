#include "devices/isolation/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>

namespace gradcheck::isolation {
namespace {

std::size_t whole_pages(std::size_t bytes) {
    static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    return (std::max<std::size_t>(bytes, 1) + page - 1) / page * page;
}

} // namespace

SharedMemory::SharedMemory()
    : file_(checked(memfd_create("gradcheck-tensors", MFD_CLOEXEC), "share memory")) {}

SharedMemory::Region SharedMemory::reserve(std::size_t bytes) {
    const Region region{end_, bytes};
    end_ += static_cast<Index>(whole_pages(bytes));
    checked(ftruncate(file_.get(), end_), "share a tensor");
    return region;
}

void SharedMemory::release(Region region) const {
    fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, region.offset,
              static_cast<off_t>(whole_pages(region.bytes)));
}

void SharedMemory::write(Region region, const std::byte* data) const {
    for (std::size_t done = 0; done < region.bytes;) {
        done += checked(pwrite(file_.get(), data + done, region.bytes - done, region.offset + done),
                        "share a tensor");
    }
}

void SharedMemory::read(Region region, std::byte* data) const {
    for (std::size_t done = 0; done < region.bytes;) {
        const ssize_t count =
            checked(pread(file_.get(), data + done, region.bytes - done, region.offset + done),
                    "read a shared tensor");
        if (count == 0) {
            throw Crash("the kernel truncated the memory that it shares with the checker");
        }
        done += count;
    }
}

std::shared_ptr<std::byte> map_fenced(int descriptor, SharedMemory::Region region) {
    const std::size_t bytes = whole_pages(region.bytes);
    const std::size_t fence = std::max(bytes, std::size_t{1} << 20U);
    const std::size_t span = bytes + (2 * fence);
    const auto mapped = [](void* address) {
        checked(address == MAP_FAILED ? -1 : 0, "map a shared tensor");
        return static_cast<std::byte*>(address);
    };
    const std::shared_ptr<std::byte> all(
        mapped(mmap(nullptr, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
        [span](std::byte* address) { munmap(address, span); });
    return {all, mapped(mmap(all.get() + fence, bytes, PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_FIXED | MAP_POPULATE, descriptor, region.offset))};
}

} // namespace gradcheck::isolation
