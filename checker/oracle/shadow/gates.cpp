#include "checker/oracle/shadow/gates.hpp"

#include <algorithm>

namespace gradcheck::shadowing {
namespace {

/// Fewer factors are no recurrence.
constexpr Index shortest_chain = 4;

Index chain_of(const Trace& trace, std::span<const Ancestry> ancestry, std::size_t input) {
    enum class Role : std::uint8_t { none, gate, decay };
    std::vector<Role> roles(trace.values.size());
    std::vector<Index> chains(trace.values.size());
    roles[input] = Role::gate;
    Index longest = 0;
    for (const Trace::Step& step : trace.steps) {
        Role role = Role::none;
        Index chain = 0;
        bool reads_state = false;
        for (const Trace::Read& read : step.reads) {
            role = std::max(role, roles[read.value]);
            chain = std::max(chain, chains[read.value]);
            reads_state = reads_state || roles[read.value] == Role::none;
        }
        if (step.operation == Operation::multiply && role == Role::decay && reads_state) {
            ++chain;
        }
        if (chain > 0 || is_sum(step.operation)) {
            role = Role::none;
        } else if (role == Role::gate && step.operation == Operation::exponential) {
            role = Role::decay;
        }
        for (const std::size_t result : step.results) {
            if (ancestry[result].pass == 0) {
                roles[result] = role;
                chains[result] = chain;
                longest = std::max(longest, chain);
            }
        }
    }
    return longest >= shortest_chain ? longest : 0;
}

} // namespace

std::vector<Index> decay_chains(const Trace& trace, std::span<const Ancestry> ancestry) {
    std::vector<Index> found;
    for (const std::size_t input : trace.inputs) {
        found.push_back(ancestry[input].varies ? chain_of(trace, ancestry, input) : 0);
    }
    return found;
}

} // namespace gradcheck::shadowing
