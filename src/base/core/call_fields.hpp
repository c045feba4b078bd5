#pragma once

#include <gradcheck/call.hpp>

#include <tuple>
#include <type_traits>
#include <utility>

// The fields of a Call and of its parts, listed once for the worker protocol and for Python. A
// field that is added to one of these structs fails to compile until it has its line here. Plug-ins
// see the fixed view of their ABI instead.

namespace gradcheck::call_fields {

template <class Record, class T> struct Field {
    constexpr Field(const char* its_name, T Record::* its_member)
        : name(its_name), member(its_member) {}

    const char* name;
    T Record::* member;
};

template <class Record> inline constexpr std::tuple<> fields_of{};

template <>
inline constexpr auto fields_of<Memory> = std::tuple{
    Field{"kind", &Memory::kind},
    Field{"axes", &Memory::axes},
};

template <>
inline constexpr auto fields_of<Domain> = std::tuple{
    Field{"low", &Domain::low},
    Field{"high", &Domain::high},
    Field{"also", &Domain::also},
};

template <>
inline constexpr auto fields_of<Draw> = std::tuple{
    Field{"law", &Draw::law},     Field{"low", &Draw::low},
    Field{"high", &Draw::high},   Field{"chance", &Draw::chance},
    Field{"scale", &Draw::scale}, Field{"negative_only", &Draw::negative_only},
};

template <>
inline constexpr auto fields_of<Operand> = std::tuple{
    Field{"name", &Operand::name},
    Field{"port", &Operand::port},
    Field{"in_list", &Operand::in_list},
    Field{"dtype", &Operand::dtype},
    Field{"shape", &Operand::shape},
    Field{"role", &Operand::role},
    Field{"differentiated", &Operand::differentiated},
    Field{"memory", &Operand::memory},
    Field{"domain", &Operand::domain},
    Field{"draw", &Operand::draw},
};

template <>
inline constexpr auto fields_of<Batching> = std::tuple{
    Field{"inputs", &Batching::inputs},
    Field{"last", &Batching::last},
};

template <>
inline constexpr auto fields_of<Node> = std::tuple{
    Field{"name", &Node::name},
    Field{"call", &Node::call},
    Field{"arguments", &Node::arguments},
    Field{"first_value", &Node::first_value},
};

template <>
inline constexpr auto fields_of<Call> = std::tuple{
    Field{"op", &Call::op},
    Field{"definition", &Call::definition},
    Field{"dtype", &Call::dtype},
    Field{"order", &Call::order},
    Field{"attrs", &Call::attrs},
    Field{"inputs", &Call::inputs},
    Field{"outputs", &Call::outputs},
    Field{"nodes", &Call::nodes},
    Field{"output_values", &Call::output_values},
    Field{"operand_bits", &Call::operand_bits},
    Field{"fp8_overflow", &Call::fp8_overflow},
    Field{"mode", &Call::mode},
    Field{"batching", &Call::batching},
};

template <class Record>
inline constexpr std::size_t field_count = std::tuple_size_v<decltype(fields_of<Record>)>;

template <class Record>
concept Listed = (field_count<std::remove_const_t<Record>> > 0);

/// Stands for the initialiser of the member at a position.
template <std::size_t> struct Anything {
    template <class T> operator T() const;
};

template <class Record, std::size_t... N>
constexpr bool takes_initialisers(std::index_sequence<N...> /*count*/) {
    return requires { Record{Anything<N>()...}; };
}

/// Calls visit(name, field) for each field of the record, const or not.
template <Listed T> void for_each_field(T& record, const auto& visit) {
    using Record = std::remove_const_t<T>;
    constexpr std::size_t count = field_count<Record>;
    static_assert(takes_initialisers<Record>(std::make_index_sequence<count>()) &&
                      !takes_initialisers<Record>(std::make_index_sequence<count + 1>()),
                  "fields_of has to list every field of the struct");
    std::apply([&](const auto&... field) { (visit(field.name, record.*field.member), ...); },
               fields_of<Record>);
}

} // namespace gradcheck::call_fields
