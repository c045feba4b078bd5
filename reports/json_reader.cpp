#include "base/core/dtype_table.hpp"
#include "base/core/gpus.hpp"
#include "base/core/text.hpp"
#include "reports/json.hpp"
#include "reports/json_fields.hpp"
#include "reports/wording.hpp"

#include <gradcheck/error.hpp>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <utility>

namespace gradcheck::reports {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t most_bytes = std::size_t{2} << 30U;
constexpr const char* too_large = "larger than the limit of 2 GiB for a report";
constexpr int most_nesting = 128;

/// A fault in a value. Each enclosing list or object adds its part of the place.
struct Fault {
    std::string cause;
    std::string place;
};

void expect(bool holds, const char* what) {
    if (!holds) {
        throw Fault{fmt::format("expected {}", what)};
    }
}

auto choices(Status) { return statuses; }
auto choices(Change::Kind) { return change_kinds; }
auto choices(DType) { return floating_dtypes; }
auto choices(Kinks) { return std::array{Kinks::either, Kinks::as_reference}; }
auto choices(Overflow) { return std::array{Overflow::either, Overflow::nan, Overflow::saturate}; }
auto choices(Oracle) { return std::array{Oracle::precise, Oracle::fd}; }
auto choices(TensorCores) { return every_tensor_cores; }
auto choices(Tier) { return std::array{Tier::strict, Tier::saved, Tier::eager, Tier::split}; }

/// A tensor's dtype, which unlike a working one may be fp8.
enum class Stored : std::uint8_t {};

std::string_view name(Stored dtype) { return name(static_cast<DType>(dtype)); }

auto choices(Stored) {
    std::vector<Stored> all;
    for (const DTypeInfo& row : dtype_table) {
        if (is_floating(row.dtype)) {
            all.push_back(static_cast<Stored>(row.dtype));
        }
    }
    return all;
}

template <class T> void decode(const Json& json, T& value);

/// `step` is the key or the index that led to the value.
template <class T, class Step> void decode_at(Step step, const Json& json, T& value) {
    try {
        decode(json, value);
    } catch (Fault& fault) {
        fault.place.insert(0, std::is_integral_v<Step> ? fmt::format("[{}]", step)
                                                       : fmt::format(".{}", step));
        throw;
    }
}

struct Reader {
    const Json& object;

    template <class T> void operator()(const char* key, T& value) const {
        if (const auto found = object.find(key); found != object.end()) {
            decode_at(key, *found, value);
        }
    }
    template <class T> void sparse(const char* key, T& value) const { (*this)(key, value); }

    template <class T> void required(const char* key, T& value) const {
        if (!object.contains(key)) {
            throw Fault{fmt::format("the key '{}' is missing", key)};
        }
        (*this)(key, value);
    }

    void stored_dtype(const char* key, std::optional<DType>& dtype) const {
        std::optional<Stored> stored;
        (*this)(key, stored);
        dtype = stored ? std::optional(static_cast<DType>(*stored)) : std::nullopt;
    }

    void first_and_rest(const char* first, const char* rest, std::vector<Element>& list) const {
        std::optional<Element> head;
        (*this)(first, head);
        if (head) {
            (*this)(rest, list);
            list.insert(list.begin(), *head);
        }
    }

    void embedded(const char* key, std::string& text) const {
        if (const auto found = object.find(key); found != object.end() && !found->is_null()) {
            text = found->dump();
        }
    }
};

double non_finite(const Json& json) {
    expect(json == "nan" || json == "inf" || json == "-inf", "a number");
    return std::strtod(json.get_ref<const std::string&>().c_str(), nullptr);
}

template <class Enum> Enum choice(const Json& json) {
    std::vector<std::string> words;
    for (const Enum candidate : choices(Enum{})) {
        if (json.is_string() && json.get_ref<const std::string&>() == name(candidate)) {
            return candidate;
        }
        words.emplace_back(name(candidate));
    }
    throw Fault{"expected one of " + join(words)};
}

template <class T> void decode(const Json& json, T& value) {
    if constexpr (std::is_floating_point_v<T>) {
        value = static_cast<T>(json.is_number() ? json.get<double>() : non_finite(json));
    } else if constexpr (std::is_enum_v<T>) {
        value = choice<T>(json);
    } else if constexpr (std::is_same_v<T, bool>) {
        expect(json.is_boolean(), "true or false");
        value = json.get<bool>();
    } else if constexpr (std::is_integral_v<T>) {
        expect(json.is_number_unsigned()
                   ? std::in_range<T>(json.get<std::uint64_t>())
                   : json.is_number_integer() && std::in_range<T>(json.get<std::int64_t>()),
               "an integer in range");
        value = json.get<T>();
    } else if constexpr (std::is_same_v<T, std::string>) {
        expect(json.is_string(), "a string");
        value = json.get<std::string>();
    } else if constexpr (requires { value.has_value(); }) {
        if (!json.is_null()) {
            decode(json, value.emplace());
        }
    } else if constexpr (requires { value.begin(); }) {
        expect(json.is_array(), "a list");
        if constexpr (requires { value.clear(); }) {
            value.resize(json.size());
        }
        expect(json.size() == value.size(), "a list of another length");
        for (std::size_t i = 0; i < value.size(); ++i) {
            decode_at(i, json[i], value[i]);
        }
    } else {
        expect(json.is_object(), "an object");
        const Reader reader{json};
        fields(reader, value);
    }
}

/// Decodes each result as the parser finishes it, and leaves it out of the document, which would
/// otherwise take ten times the memory of the file.
class ResultTaker {
  public:
    /// The parser's callback: false drops the value.
    bool operator()(int depth, Json::parse_event_t event, const Json& parsed) {
        using enum Json::parse_event_t;
        const bool starts = event == object_start || event == array_start;
        if (starts && depth >= most_nesting) {
            throw Fault{fmt::format("nested deeper than the limit of {}", most_nesting)};
        }
        if (depth == 1 && event == key) {
            under_key_ = parsed == "results";
        } else if (depth == 1) {
            in_list_ = under_key_ && event == array_start;
        }
        if (depth != 2 || !in_list_ || starts) {
            return true;
        }
        if (!fault_) {
            try {
                Result result;
                decode_at(results_.size(), parsed, result);
                results_.push_back(result);
            } catch (const Fault& fault) { // It waits, since the file may be of another version.
                fault_ = {fault.cause, ".results" + fault.place};
            }
        }
        return false;
    }

    Results take() {
        if (fault_) {
            throw Fault(*fault_);
        }
        return std::move(results_);
    }

  private:
    bool under_key_ = false;
    bool in_list_ = false;
    Results results_;
    std::optional<Fault> fault_;
};

/// Passes a stream on, and counts its bytes, since a pipe has no size to ask for.
class CountedInput : public std::streambuf {
  public:
    explicit CountedInput(std::istream& source) : source_(source) {}

    std::size_t bytes = 0;
    bool is_blank = true;

  protected:
    int_type underflow() override {
        source_.read(block_.data(), std::ssize(block_));
        if (source_.bad()) {
            throw Fault{fmt::format("cannot read it: {}", std::strerror(errno))};
        }
        const std::string_view text(block_.data(), source_.gcount());
        bytes += text.size();
        if (bytes > most_bytes) {
            throw Fault{too_large};
        }
        is_blank = is_blank && text.find_first_not_of(" \t\r\n") == std::string_view::npos;
        setg(block_.data(), block_.data(), block_.data() + text.size());
        return text.empty() ? traits_type::eof() : traits_type::to_int_type(text[0]);
    }

  private:
    std::istream& source_;
    std::array<char, 1U << 16U> block_{};
};

Json parse_json(std::istream& source, ResultTaker& taker) {
    CountedInput counted(source);
    std::istream input(&counted);
    try {
        return Json::parse(input, std::ref(taker));
    } catch (const Json::exception& error) {
        if (counted.is_blank) {
            throw Fault{"the file is empty"};
        }
        const auto* syntax = dynamic_cast<const Json::parse_error*>(&error);
        if (syntax != nullptr && syntax->byte > counted.bytes) {
            throw Fault{
                fmt::format("truncated: the JSON breaks off after {} bytes", counted.bytes)};
        }
        const std::string_view what = error.what();
        throw Fault{"not a JSON report: " + printable(what.substr(what.find(' ') + 1, 200))};
    }
}

void check_kind_and_version(const Json& json) {
    if (!json.is_object() || !json.contains("kind") || json["kind"] != "report") {
        throw Fault{R"(not a gradcheck report: it lacks "kind": "report")"};
    }
    Index version = 0;
    Reader{json}.required("version", version);
    if (version != format_version) {
        throw Fault{fmt::format("the report has version {}, and this gradcheck reads version {}{}",
                                version, format_version,
                                version > format_version ? "; use a newer gradcheck" : "")};
    }
}

/// What the types alone do not guarantee, and the rest of the code relies on.
void check_consistency(const Report& report) {
    std::set<ResultKey> seen;
    for (const Result& result : report.results) {
        const auto fault = [&](const char* cause) {
            return Fault{title(result.case_id, result.device, result.dtype) + cause};
        };
        if (!seen.insert(key_of(result)).second) {
            throw fault(" is there twice");
        }
        for (const TensorResult& tensor : result.tensors) {
            for (const HeatMap& map : tensor.heat_maps) {
                if (std::min(map.rows, map.columns) < 0 || std::max(map.rows, map.columns) > 1024 ||
                    std::cmp_not_equal(map.rows * map.columns, map.failing.size())) {
                    throw fault(" has a heat map of the wrong size");
                }
            }
        }
    }
    for (const Run& run : report.runs) {
        if (run.shard && (run.shard->index < 1 || run.shard->index > run.shard->count ||
                          report.runs.size() > 1)) {
            throw Fault{fmt::format("{} is not a shard of one run", to_string(*run.shard))};
        }
    }
}

Report read_report(std::istream& source, const std::string& file) {
    try {
        ResultTaker taker;
        const Json json = parse_json(source, taker);
        check_kind_and_version(json);
        const Reader reader{json};
        Report report;
        bool complete = true;
        reader("complete", complete);
        reader("incomplete", report.incomplete);
        if (!complete && report.incomplete.empty()) {
            report.incomplete = "it did not finish";
        }
        reader("runs", report.runs);
        reader("baseline", report.baseline);
        std::vector<Result> taken; // The list is still there, and empty.
        reader.required("results", taken);
        report.results = taker.take();
        check_consistency(report);
        return report;
    } catch (const Fault& fault) {
        const std::string place = fault.place.empty() ? "" : fault.place.substr(1) + ": ";
        throw Error(fmt::format("{}: {}{}", printable(file), place, fault.cause));
    }
}

} // namespace

Report parse_report(std::string_view text, const std::string& file) {
    std::istringstream source{std::string(text)};
    return read_report(source, file);
}

Report load_report(const std::string& file) {
    std::error_code no_size;
    if (std::filesystem::file_size(file, no_size) > most_bytes && !no_size) {
        throw Error(fmt::format("{}: {}", printable(file), too_large));
    }
    std::ifstream source(file, std::ios::binary);
    if (!source) {
        throw Error(fmt::format("{}: cannot read it: {}", printable(file), std::strerror(errno)));
    }
    return read_report(source, file);
}

} // namespace gradcheck::reports
