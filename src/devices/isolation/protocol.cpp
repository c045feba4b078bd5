#include "devices/isolation/protocol.hpp"

#include <gradcheck/op.hpp>

#include <sys/socket.h>

#include <cerrno>

namespace gradcheck::isolation {
namespace {

struct Header {
    std::uint64_t mark = protocol_mark;
    std::uint64_t size = 0;
};

/// Repeats send or recv until all the bytes have crossed.
template <class Move> bool move_all(std::size_t size, const Move& move) {
    for (std::size_t done = 0; done < size;) {
        const ssize_t moved = move(done, size - done);
        if (moved > 0) {
            done += moved;
        } else if (moved == 0 || errno != EINTR) {
            return false;
        }
    }
    return true;
}

bool receive_all(int channel, void* data, std::size_t size) {
    return move_all(size, [=](std::size_t done, std::size_t left) {
        return recv(channel, static_cast<char*>(data) + done, left, 0);
    });
}

} // namespace

bool Message::send(int channel) const {
    const Header header{.size = bytes_.size()};
    const std::string all =
        std::string(reinterpret_cast<const char*>(&header), sizeof header) + bytes_;
    return move_all(all.size(), [&](std::size_t done, std::size_t left) {
        return ::send(channel, all.data() + done, left, MSG_NOSIGNAL);
    });
}

std::optional<Message> Message::receive(int channel) {
    Header header;
    if (!receive_all(channel, &header.mark, sizeof header.mark)) {
        return std::nullopt;
    }
    if (header.mark != protocol_mark) {
        throw Garbled{};
    }
    if (!receive_all(channel, &header.size, sizeof header.size)) {
        return std::nullopt;
    }
    Message message;
    message.bytes_.resize(header.size);
    message.cursor_ = 0;
    if (!receive_all(channel, message.bytes_.data(), header.size)) {
        return std::nullopt;
    }
    return message;
}

void Message::raw(void* data, std::size_t size) {
    if (!cursor_) {
        bytes_.append(static_cast<const char*>(data), size);
        return;
    }
    if (size > bytes_.size() - *cursor_) {
        throw Garbled{};
    }
    std::memcpy(data, bytes_.data() + *cursor_, size);
    *cursor_ += size;
}

std::size_t Message::length(std::size_t size) {
    field(size);
    if (cursor_ && size > bytes_.size()) {
        throw Garbled{};
    }
    return size;
}

void Message::field(std::string& text) {
    if (const std::size_t size = length(text.size()); cursor_) {
        text.resize(size);
    }
    raw(text.data(), text.size());
}

void Message::field(Value& value) {
    const auto as = [&]<class T>(T held) {
        if (!cursor_) {
            held = std::get<T>(value.variant());
        }
        field(held);
        if (cursor_) {
            value = Value(std::move(held));
        }
    };
    switch (length(value.variant().index())) {
    case 1: as(false); break;
    case 2: as(Index{}); break;
    case 3: as(0.0); break;
    case 4: as(std::string()); break;
    case 5: as(Value::List()); break;
    default: break;
    }
}

void Message::field(Attrs& attrs) {
    const std::size_t count = length(attrs.size());
    if (!cursor_) {
        for (auto& [name, value] : attrs) {
            transfer(const_cast<std::string&>(name), value);
        }
        return;
    }
    for (std::size_t i = 0; i < count; ++i) {
        field(attrs[take<std::string>()]);
    }
}

/// By its name in the catalogue. A graph's does not cross: a device has the graph's nodes.
void Message::field(std::shared_ptr<const Op>& definition) {
    std::string name = definition ? definition->info().name : "";
    field(name);
    if (cursor_) {
        definition = find_op(name);
    }
}

/// With its elements, in row-major order.
void Message::field(Tensor& tensor) {
    if (length(tensor ? 1 : 0) == 0) {
        return;
    }
    DType dtype = tensor.dtype();
    Shape shape = tensor.shape();
    transfer(dtype, shape);
    const std::size_t bytes = length(element_count(shape) * byte_size(dtype));
    if (cursor_) {
        tensor = Tensor(dtype, shape);
    }
    if (bytes != tensor.size() * byte_size(dtype)) {
        throw Garbled{};
    }
    raw(tensor.contiguous().data(), bytes);
}

// Structured bindings, so that a field added to one of these structs fails to compile until it
// crosses too.

void Message::field(Support& support) {
    auto& [order, reason, strides, output_strides, mixed] = support;
    transfer(order, reason, strides, output_strides, mixed);
}

void Message::field(Tolerance& tolerance) {
    auto& [atol, rtol, ulp] = tolerance;
    transfer(atol, rtol, ulp);
}

void Message::field(PolicyRule& rule) {
    auto& [dtypes, ops, orders, tier, accumulator, truncate_every, operand_bits, flush_to_zero,
           flush_inputs, library_error, exact_probes, tolerance, fp8_overflow, kinks, tensor_cores,
           fast_math] = rule;
    transfer(dtypes, ops, orders, tier, accumulator, truncate_every, operand_bits, flush_to_zero,
             flush_inputs, library_error, exact_probes, tolerance, fp8_overflow, kinks,
             tensor_cores, fast_math);
}

void Message::field(DeviceInfo& info) {
    auto& [name, description, ops, policy, deterministic, expands_named_graphs, modes,
           differentiates_backward] = info;
    transfer(name, description, ops, policy.name, policy.rules, deterministic, expands_named_graphs,
             modes, differentiates_backward);
}

void Message::field(SharedTensor& tensor) {
    auto& [list, position, dtype, shape, strides, offset, capacity, file_offset] = tensor;
    transfer(list, position, dtype, shape, strides, offset, capacity, file_offset);
}

void Message::field(Precision& precision) {
    auto& [tier, accumulator, truncate_every, operand_bits, flush_to_zero, flush_inputs,
           library_error, exact_probes, tolerance, fp8_overflow, kinks, tensor_cores, fast_math] =
        precision;
    transfer(tier, accumulator, truncate_every, operand_bits, flush_to_zero, flush_inputs,
             library_error, exact_probes, tolerance, fp8_overflow, kinks, tensor_cores, fast_math);
}

void Message::field(Replay& replay) {
    auto& [kind, latitude, seed, number] = replay;
    auto& [precision, stores, narrows_results] = latitude;
    transfer(kind, precision, stores, narrows_results, seed, number);
}

void Message::field(Provenance& provenance) {
    auto& [longest_sum, fewest_sums, computed, stores, narrowed, decays] = provenance;
    transfer(longest_sum, fewest_sums, computed, stores, narrowed, decays);
}

void Message::field(Outline& outline) {
    auto& [order, reason, lost, caveat, chooses, overflows, work, decays, untaken, results, truth] =
        outline;
    transfer(order, reason, lost, caveat, chooses, overflows, work, decays, untaken, results,
             truth);
}

void Message::field(Replayed& replayed) {
    auto& [results, sums_choices] = replayed;
    transfer(results, sums_choices);
}

} // namespace gradcheck::isolation
