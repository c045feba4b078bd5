#pragma once

#include <gradcheck/result.hpp>

#include <initializer_list>
#include <iterator>
#include <span>
#include <string>
#include <vector>

namespace gradcheck::reports {

/// A result in about a quarter of its memory. It holds the fields of json_fields.hpp.
class PackedResult {
  public:
    PackedResult() = default; ///< Empty.
    explicit PackedResult(const Result& result);

    [[nodiscard]] Result unpack() const;
    [[nodiscard]] bool empty() const { return bytes_.empty(); }
    [[nodiscard]] std::size_t memory() const { return sizeof(*this) + bytes_.size(); }

  private:
    std::vector<char> bytes_;
};

/// The results of a report, which may be many. Each read unpacks a copy.
class Results {
  public:
    class Iterator {
      public:
        using iterator_category = std::input_iterator_tag;
        using value_type = Result;
        using difference_type = std::ptrdiff_t;
        using pointer = void;
        using reference = Result;

        explicit Iterator(const PackedResult* at) : at_(at) {}
        Result operator*() const { return at_->unpack(); }
        Iterator& operator++() {
            ++at_;
            return *this;
        }
        bool operator==(const Iterator&) const = default;

      private:
        const PackedResult* at_;
    };

    Results() = default;
    Results(std::initializer_list<Result> results) : Results(std::span(results)) {}
    explicit Results(std::span<const Result> results) : packed(results.begin(), results.end()) {}

    void push_back(const Result& result) { packed.emplace_back(result); }

    Result operator[](std::size_t position) const { return packed.at(position).unpack(); }
    [[nodiscard]] Iterator begin() const { return Iterator(packed.data()); }
    [[nodiscard]] Iterator end() const { return Iterator(packed.data() + packed.size()); }
    [[nodiscard]] std::size_t size() const { return packed.size(); }
    [[nodiscard]] bool empty() const { return packed.empty(); }

    std::vector<PackedResult> packed;
};

} // namespace gradcheck::reports
