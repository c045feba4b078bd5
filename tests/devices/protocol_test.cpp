// A Call reaches a worker whole.

#include "devices/isolation/protocol.hpp"

#include <gradcheck/op.hpp>

#include <doctest/doctest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

using namespace gradcheck;
using isolation::Message;

TEST_CASE("a call crosses to a worker with its nodes, operands and definitions") {
    const Operand noise{.name = "noise",
                        .dtype = DType::bf16,
                        .shape = {2, 3},
                        .role = Operand::Role::auxiliary,
                        .memory = {Memory::Kind::permuted, {1, 0}},
                        .domain = {0, 5, -100},
                        .draw = Draw{.high = 0.25, .negative_only = true}};
    const Call inner{.op = "rrelu",
                     .definition = find_op("rrelu"),
                     .attrs = {{"upper", 0.25}},
                     .outputs = {noise}};
    const Call sent{
        .op = "mine", .order = 2, .nodes = {{"first", inner, {0}, 1}}, .operand_bits = 11};

    std::array<int, 2> ends{};
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
    REQUIRE(Message::of(sent).send(ends[0]));
    const auto got = Message::receive(ends[1]).value().take<Call>();
    close(ends[0]);
    close(ends[1]);

    CHECK(got.op == "mine");
    CHECK_FALSE(got.definition);
    CHECK(got.order == 2);
    CHECK(got.operand_bits == 11);
    const Node& node = got.nodes.at(0);
    CHECK(node.first_value == 1);
    CHECK((node.call.definition == inner.definition));
    CHECK((node.call.attrs == inner.attrs));
    const Operand& output = node.call.outputs.at(0);
    CHECK(output.role == Operand::Role::auxiliary);
    CHECK((output.memory == noise.memory));
    CHECK(output.domain.also.value() == -100);
    CHECK(output.draw.value().high == 0.25);
    CHECK(output.draw.value().negative_only);
}
