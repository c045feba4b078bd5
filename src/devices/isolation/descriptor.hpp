#pragma once

#include <gradcheck/error.hpp>

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string>
#include <utility>

namespace gradcheck::isolation {

/// The result of a system call, unless it failed.
template <class T> T checked(T result, const char* purpose) {
    if (result < 0) {
        throw Error(std::string("cannot ") + purpose + ": " + std::strerror(errno));
    }
    return result;
}

/// Owns a file descriptor.
class Descriptor {
  public:
    explicit Descriptor(int number = -1) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~Descriptor() {
        if (number_ >= 0) {
            close(number_);
        }
    }

    [[nodiscard]] int get() const { return number_; }

  private:
    int number_;
};

} // namespace gradcheck::isolation
