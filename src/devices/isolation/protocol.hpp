#pragma once

#include "base/core/call_fields.hpp"
#include "base/core/recording.hpp"

#include <gradcheck/device.hpp>

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

// What a supervisor and its worker say to each other. Both are this library on one machine, so
// numbers cross as they lie in memory.

namespace gradcheck::isolation {

/// The descriptors that a worker starts with.
inline constexpr int channel_descriptor = 3;
inline constexpr int memory_descriptor = 4;
inline constexpr int lifeline_descriptor = 5;

/// Starts every message. Change it when anything below does, or a field of a Call.
inline constexpr std::uint32_t protocol_mark = 0x67630005;

/// A worker first replies unasked, with its DeviceInfo. Then:
enum class Request : std::uint8_t {
    supports,      ///< Call -> Support.
    output_shapes, ///< Call -> Shapes.
    prepare,       ///< Kernel number, Call -> nothing.
    run,           ///< Kernel number, pass, SharedTensors -> those that were left out.
    close,         ///< Kernel number -> nothing.
    has_reference, ///< Call -> bool.
    record,        ///< Recording number, Call, the three lists that passes read -> Outline.
    replay,        ///< Recording number, Replay -> Replayed.
    forget,        ///< Recording number -> nothing.
};

/// Starts a reply. After any but `done` come the exception's message and output.
enum class Outcome : std::uint8_t { done, unsupported, crash, error };

/// A tensor of a Frame, whose whole storage lies in the shared memory file.
struct SharedTensor {
    std::uint8_t list = 0; ///< In `frame_lists`.
    std::size_t position = 0;
    DType dtype = DType::fp64;
    Shape shape;
    Shape strides;
    Index offset = 0;
    Index capacity = 0;
    Index file_offset = 0; ///< Of the storage, in bytes; a whole number of pages.
};

/// A message that is not one of this protocol.
struct Garbled {};

class Message {
  public:
    template <class... Fields> static Message of(const Fields&... fields) {
        Message message;
        message.transfer(const_cast<Fields&>(fields)...);
        return message;
    }

    /// Throws Garbled.
    template <class T> T take() {
        T field{};
        transfer(field);
        return field;
    }

    /// False if the other side has gone.
    [[nodiscard]] bool send(int channel) const;
    /// None if the other side has gone. Throws Garbled.
    static std::optional<Message> receive(int channel);

    /// Appends the fields to a message that is being written, or fills them from a received one.
    template <class... Fields> void transfer(Fields&... fields) { (field(fields), ...); }

  private:
    void raw(void* data, std::size_t size);
    std::size_t length(std::size_t size);

    template <class T>
        requires std::is_arithmetic_v<T> || std::is_enum_v<T>
    void field(T& scalar) {
        raw(&scalar, sizeof scalar);
    }

    template <class T> void field(std::vector<T>& list) {
        list.resize(length(list.size()));
        for (T& item : list) {
            field(item);
        }
    }

    template <class T, std::size_t Size> void field(std::array<T, Size>& list) {
        for (T& item : list) {
            field(item);
        }
    }

    template <class T> void field(std::optional<T>& maybe) {
        if (length(maybe ? 1 : 0) != 0) {
            field(maybe ? *maybe : maybe.emplace());
        }
    }

    template <call_fields::Listed T> void field(T& record) {
        call_fields::for_each_field(
            record, [this](const char* /*name*/, auto& member) { this->field(member); });
    }

    void field(std::string& text);
    void field(Value& value);
    void field(Attrs& attrs);
    void field(std::shared_ptr<const Op>& definition);
    void field(Support& support);
    void field(Tolerance& tolerance);
    void field(PolicyRule& rule);
    void field(DeviceInfo& info);
    void field(SharedTensor& tensor);
    void field(Tensor& tensor);
    void field(Precision& precision);
    void field(Replay& replay);
    void field(Provenance& provenance);
    void field(Outline& outline);
    void field(Replayed& replayed);

    std::string bytes_;
    std::optional<std::size_t> cursor_; ///< Set in a received message.
};

} // namespace gradcheck::isolation
