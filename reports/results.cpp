#include "reports/results.hpp"

#include "reports/json_fields.hpp"

#include <cstring>

// The fields follow each other with no keys. Most integers are small, so each takes seven bits a
// byte (LEB128). The bytes never leave the process, and are trusted.

namespace gradcheck::reports {
namespace {

/// Gives every field to `Io::move`, however JSON spells it.
template <class Io> class EveryField {
    EveryField() = default;
    friend Io;

  public:
    void operator()(const char*, auto& value) { static_cast<Io*>(this)->move(value); }
    void required(const char* key, auto& value) { (*this)(key, value); }
    void sparse(const char* key, auto& value) { (*this)(key, value); }
    void stored_dtype(const char* key, auto& value) { (*this)(key, value); }
    void embedded(const char* key, auto& value) { (*this)(key, value); }
    void first_and_rest(const char* key, const char*, auto& value) { (*this)(key, value); }
};

struct Packer : EveryField<Packer> {
    std::string bytes;

    template <class T> void move(const T& value) {
        if constexpr (std::is_floating_point_v<T>) {
            bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
        } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
            auto rest = static_cast<std::uint64_t>(value);
            for (; rest >= 0x80; rest >>= 7U) {
                bytes += static_cast<char>(rest | 0x80U);
            }
            bytes += static_cast<char>(rest);
        } else if constexpr (std::is_same_v<T, std::string>) {
            move(value.size());
            bytes += value;
        } else if constexpr (requires { value.has_value(); }) {
            move(value.has_value());
            if (value) {
                move(*value);
            }
        } else if constexpr (requires { value.begin(); }) {
            move(value.size());
            for (const auto& item : value) {
                move(item);
            }
        } else {
            fields(*this, value);
        }
    }
};

struct Unpacker : EveryField<Unpacker> {
    const char* next = nullptr;

    std::uint64_t integer() {
        std::uint64_t value = 0;
        for (unsigned shift = 0;; shift += 7) {
            const auto byte = static_cast<unsigned char>(*next++);
            value |= std::uint64_t{byte & 0x7FU} << shift;
            if (byte < 0x80) {
                return value;
            }
        }
    }

    template <class T> void move(T& value) {
        if constexpr (std::is_floating_point_v<T>) {
            std::memcpy(&value, next, sizeof value);
            next += sizeof value;
        } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
            value = static_cast<T>(integer());
        } else if constexpr (std::is_same_v<T, std::string>) {
            const std::size_t size = integer();
            value.assign(next, size);
            next += size;
        } else if constexpr (requires { value.has_value(); }) {
            if (integer() != 0) {
                move(value.emplace());
            }
        } else if constexpr (requires { value.begin(); }) {
            [[maybe_unused]] const std::size_t size = integer();
            if constexpr (requires { value.clear(); }) {
                value.resize(size);
            }
            for (auto& item : value) {
                move(item);
            }
        } else {
            fields(*this, value);
        }
    }
};

} // namespace

PackedResult::PackedResult(const Result& result) {
    Packer packer;
    packer.move(result);
    bytes_.assign(packer.bytes.begin(), packer.bytes.end());
}

Result PackedResult::unpack() const {
    Unpacker unpacker;
    unpacker.next = bytes_.data();
    Result result;
    unpacker.move(result);
    return result;
}

} // namespace gradcheck::reports
