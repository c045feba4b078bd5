// A gradient is right if it can be had from the one of equal shares by moving amounts between the
// inputs of each tie, with no share changing sign. That is a flow.

#include "checker/verdict/element_bounds.hpp"
#include "checker/verdict/rules.hpp"

// g++ 12 takes the empty optional in Boost's edge iterator for an uninitialised value.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/boykov_kolmogorov_max_flow.hpp>
#pragma GCC diagnostic pop
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <ranges>

namespace gradcheck {
namespace {

/// A tied element.
struct Member {
    const Acceptable* tensor = nullptr; ///< Null if its gradient is not there to be judged.
    Index position = 0;
    double got = 0;
    double gain = 0;             ///< Over its equal share.
    double tolerance = infinity; ///< What rounding may explain of that.
};

class Network {
  public:
    static constexpr std::size_t source = 0;
    static constexpr std::size_t sink = 1;

    explicit Network(std::size_t vertices) : graph_(vertices) {}

    void connect(std::size_t from, std::size_t to, double forward, double backward = 0) {
        const auto there = boost::add_edge(from, to, Edge{forward}, graph_).first;
        const auto back = boost::add_edge(to, from, Edge{backward, 0, there}, graph_).first;
        graph_[there].reverse = back;
    }

    /// The vertices whose edges to the sink the largest flow does not fill.
    std::vector<std::size_t> unmet() {
        boost::boykov_kolmogorov_max_flow(graph_, get(&Edge::capacity, graph_),
                                          get(&Edge::residual, graph_), get(&Edge::reverse, graph_),
                                          get(boost::vertex_index, graph_), source, sink);
        std::vector<std::size_t> found;
        for (auto [edge, end] = boost::out_edges(sink, graph_); edge != end; ++edge) {
            if (graph_[graph_[*edge].reverse].residual > 0) {
                found.push_back(boost::target(*edge, graph_));
            }
        }
        return found;
    }

  private:
    using Traits = boost::adjacency_list_traits<boost::vecS, boost::vecS, boost::directedS>;
    struct Edge {
        double capacity = 0;
        double residual = 0;
        Traits::edge_descriptor reverse;
    };
    boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS, boost::no_property, Edge>
        graph_;
};

/// The relative error of the flow's own sums, which have as many terms as a set has members.
double flow_rounding(const Ties& ties) {
    std::size_t most = 64;
    for (const Ties::Set& set : ties.sets) {
        most = std::max(most, set.places.size());
    }
    return 0x1p-52 * static_cast<double>(most);
}

Member member_at(const Ties& ties, const Frame& got, const Place& place, double flow_error) {
    const auto even = std::ranges::find(ties.even, place.input,
                                        [](const Acceptable& it) { return it.slot.operand; });
    if (even == ties.even.end() || !got[even->slot]) {
        return {};
    }
    const Plane zeros = or_zeros(nullptr, element_count(even->slot.shape));
    const ElementBounds bounds(*even, zeros);
    const Index i = place.position;
    const double value = got[even->slot].at(i);
    // The budget is that of an equal share, and this element may have taken more.
    const double roundings = even->precision.tier > Tier::strict ? 4 : 0;
    const double tolerance = bounds.allowed(i) + bounds.output_rounding(i, value) +
                             roundings * bounds.format.unit_roundoff * std::abs(value) +
                             flow_error * (std::abs(value) + std::abs(bounds.v[i]));
    const double gain = bounds.error(i, value);
    return is_finite(gain + tolerance) ? Member{&*even, i, value, gain, tolerance} : Member{};
}

/// The most that a member may pass to its set, and take from it.
struct Limits {
    double out;
    double in;
};

/// The flow through a set that shares no member with another. A general search would take time
/// quadratic in its size.
std::vector<std::size_t> unmet_alone(std::span<const std::size_t> set,
                                     std::span<const double> needs, Limits limits) {
    double balance = 0;
    for (const std::size_t m : set) {
        balance += std::min(-needs[m], limits.out);
    }
    std::vector<std::size_t> found;
    std::ranges::copy_if(set, std::back_inserter(found),
                         [&](std::size_t m) { return needs[m] > (balance < 0 ? 0 : limits.in); });
    return found;
}

/// The members that gain (`sign` 1) or lose (-1) more than the others can make up for.
std::vector<std::size_t> unbalanced(const Ties& ties, std::span<const Member> members,
                                    std::span<const std::vector<std::size_t>> by_set, double sign) {
    constexpr std::size_t first_member = 2;
    double plenty = 1;
    for (const Member& member : members) {
        plenty += 2 * std::abs(member.gain);
    }
    std::vector<double> needs;
    for (const Member& member : members) {
        needs.push_back(std::max(sign * member.gain - member.tolerance, -plenty));
    }
    std::vector<int> memberships(members.size());
    for (const std::size_t m : by_set | std::views::join) {
        ++memberships[m];
    }

    std::vector<std::size_t> found;
    Network network(first_member + members.size() + by_set.size());
    std::vector<bool> connected(members.size());
    for (std::size_t set = 0; set < by_set.size(); ++set) {
        const double share = sign * ties.sets[set].amount / static_cast<double>(by_set[set].size());
        // A member can give up no more than its share.
        const double most = std::min(std::abs(share) * (1 + 0x1p-46), plenty);
        const Limits limits{share >= 0 ? most : plenty, share <= 0 ? most : plenty};
        if (std::ranges::all_of(by_set[set], [&](std::size_t m) { return memberships[m] == 1; })) {
            std::ranges::copy(unmet_alone(by_set[set], needs, limits), std::back_inserter(found));
            continue;
        }
        for (const std::size_t m : by_set[set]) {
            network.connect(first_member + m, first_member + members.size() + set, limits.out,
                            limits.in);
            connected[m] = true;
        }
    }
    for (std::size_t m = 0; m < members.size(); ++m) {
        if (connected[m]) {
            needs[m] > 0 ? network.connect(first_member + m, Network::sink, needs[m])
                         : network.connect(Network::source, first_member + m, -needs[m]);
        }
    }
    for (const std::size_t vertex : network.unmet()) {
        found.push_back(vertex - first_member);
    }
    return found;
}

} // namespace

Record tie_rule(const Ties& ties, const Frame& got) {
    std::map<std::pair<std::size_t, Index>, std::size_t> numbers;
    std::vector<Member> members;
    const double flow_error = flow_rounding(ties);
    std::vector<std::vector<std::size_t>> by_set;
    for (const Ties::Set& set : ties.sets) {
        by_set.emplace_back();
        for (const Place& place : set.places) {
            const auto [entry, is_new] =
                numbers.try_emplace({place.input, place.position}, members.size());
            if (is_new) {
                members.push_back(member_at(ties, got, place, flow_error));
            }
            by_set.back().push_back(entry->second);
        }
    }
    if (std::ranges::all_of(members,
                            [](const Member& it) { return std::abs(it.gain) <= it.tolerance; })) {
        return {};
    }
    for (const double sign : {1.0, -1.0}) {
        if (const auto found = unbalanced(ties, members, by_set, sign); !found.empty()) {
            const Member& first = members[found[0]];
            const Slot& slot = first.tensor->slot;
            return {{.kind = Evidence::Kind::fault,
                     .tensor = slot.name,
                     .message = fmt::format(
                         "no way to share the gradients of tied inputs gives these: the one at {} "
                         "gets {:.6g}, which is too {} beside those that it ties with",
                         to_string(unravel(first.position, slot.shape)), first.got,
                         sign > 0 ? "high" : "low"),
                     .rule = Rule::tie,
                     .ranking = Ranking{.failed = std::ssize(found)}}};
        }
    }
    return {};
}

} // namespace gradcheck
