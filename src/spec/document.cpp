#include "spec/document.hpp"

#include "base/core/read_file.hpp"
#include "base/core/text.hpp"
#include "spec/limits.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <set>
#include <sstream>

namespace gradcheck::spec {
namespace {

/// Passes over every event of the parser.
class Listener : public Json::json_sax_t {
  public:
    bool null() override { return true; }
    bool boolean(bool) override { return true; }
    bool number_integer(std::int64_t) override { return true; }
    bool number_unsigned(std::uint64_t) override { return true; }
    bool number_float(double, const std::string&) override { return true; }
    bool string(std::string&) override { return true; }
    bool binary(Json::binary_t&) override { return true; }
    bool start_object(std::size_t) override { return open(); }
    bool end_object() override { return close(); }
    bool start_array(std::size_t) override { return open(); }
    bool end_array() override { return close(); }
    bool parse_error(std::size_t, const std::string&, const Json::exception&) override {
        return false;
    }

    bool listen(std::istream& stream) {
        return Json::sax_parse(stream, this, Json::input_format_t::json, /*strict=*/true,
                               /*ignore_comments=*/true);
    }

  protected:
    virtual bool open() = 0;
    virtual bool close() = 0;
};

class KindListener : public Listener {
  public:
    std::string kind;

    bool key(std::string& key) override {
        at_kind_ = depth_ == 1 && key == "kind";
        return depth_ > 1 || key != "cases";
    }
    bool string(std::string& text) override {
        kind = at_kind_ ? text : "";
        return !at_kind_;
    }

  private:
    bool open() override { return ++depth_ <= limits::nesting; }
    bool close() override { return depth_-- > 0; }

    std::size_t depth_ = 0;
    bool at_kind_ = false;
};

/// Finds what the tree cannot show, or must not be built from: bad syntax, repeated keys, depth.
class SyntaxListener : public Listener {
  public:
    SyntaxListener(std::string_view text, Document& document)
        : text_(text), stream_(std::string(text)), document_(document) {}

    bool check() { return listen(stream_); }

    bool key(std::string& key) override {
        if (!keys_.back().insert(key).second) {
            record(position(), fmt::format("the key {} is repeated", quote(key)));
        }
        return keys_.back().size() <= limits::keys_of_an_object ||
               record(position(), fmt::format("an object is over the limit of {} keys",
                                              limits::keys_of_an_object));
    }

    bool parse_error(std::size_t end, const std::string& token,
                     const Json::exception& error) override {
        // The library's text is "[id] where - cause; last read: 'token'; expected ...".
        std::string_view cause = error.what();
        const std::size_t dash = cause.find(" - ");
        cause.remove_prefix(dash == std::string_view::npos ? cause.find("] ") + 2 : dash + 3);
        cause = cause.substr(0, std::min<std::size_t>(cause.find("; last read"), 160));
        end = std::min(end, text_.size());
        const std::string_view rest = text_.substr(end - (end > 0 ? 1 : 0), 16);
        const std::string at = " at " + quote(rest.substr(0, rest.find_first_of("\r\n")));
        return record(end, fmt::format("invalid JSON: {}{}{}", cause,
                                       cause == "invalid literal" ? at : "", hint(end, token)));
    }

  private:
    bool open() override {
        keys_.emplace_back();
        return keys_.size() <= limits::nesting ||
               record(position(),
                      fmt::format("nesting is over the limit of {} levels", limits::nesting));
    }
    bool close() override {
        keys_.pop_back();
        return true;
    }

    std::size_t position() { return stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in); }

    [[nodiscard]] const char* hint(std::size_t end, const std::string& token) const {
        if (end < 2) {
            return "";
        }
        const std::string_view rest = text_.substr(end - 1);
        if (rest.starts_with("NaN") || rest.starts_with("Infinity")) {
            return R"(; write "nan", "inf" or "-inf", in quotes)";
        }
        const std::size_t before = text_.find_last_not_of(" \t\r\n", end - 2);
        if ((token.ends_with(']') || token.ends_with('}')) && before != std::string_view::npos &&
            text_[before] == ',') {
            return "; remove the comma before it";
        }
        return rest.starts_with('\'') ? "; text takes double quotes" : "";
    }

    bool record(std::size_t end, std::string_view cause) {
        const std::string_view before = text_.substr(0, end - (end > 0 ? 1 : 0));
        document_.record(fmt::format("line {}, column {}: {}",
                                     std::count(before.begin(), before.end(), '\n') + 1,
                                     before.size() - before.rfind('\n'), cause));
        return false;
    }

    std::string_view text_;
    std::istringstream stream_;
    Document& document_;
    std::vector<std::set<std::string>> keys_;
};

void make_whole_numbers_integers(Json& json) {
    if (json.is_number_float()) {
        const auto x = json.get<double>();
        if (is_whole(x)) {
            json = static_cast<std::int64_t>(x);
        }
    } else if (json.is_structured()) {
        for (Json& child : json) {
            make_whole_numbers_integers(child);
        }
    }
}

constexpr std::size_t largest_file = limits::file_mebibytes << 20U;

[[noreturn]] void refuse_size(const std::string& file) {
    throw Error(fmt::format("{}: the file size is over the limit of {} MiB; keep large tensors in "
                            ".npy files",
                            file, limits::file_mebibytes));
}

} // namespace

Document::Document(std::string_view text, std::string file) : file_(std::move(file)) {
    if (text.size() > largest_file) {
        refuse_size(file_);
    }
    // The parser would take a zero byte for the end.
    if (text.find('\0') != std::string_view::npos) {
        throw Error(file_ + ": holds zero bytes, as UTF-16 does; save it as UTF-8 text");
    }
    if (!SyntaxListener(text, *this).check()) {
        finish();
    }
    json_ = std::make_unique<Json>(Json::parse(text, nullptr, true, /*ignore_comments=*/true));
    make_whole_numbers_integers(*json_);
}

Document::~Document() = default;

std::string Document::beside(const std::string& path) const {
    return std::filesystem::path(file_).parent_path() / path;
}

void Document::record(const std::string& fault) {
    ++faults_met_;
    std::string line = file_ + ": " + fault;
    if (std::find(faults_.begin(), faults_.end(), line) != faults_.end()) {
        return;
    }
    if (faults_.size() == limits::errors_of_a_file) {
        faults_.push_back(fmt::format("{}: stopped after {} errors", file_, faults_.size()));
        finish();
    }
    faults_.push_back(std::move(line));
}

bool Document::attempt(const std::function<void()>& read) {
    const std::size_t before = faults_met_;
    try {
        read();
    } catch (const Fault& fault) {
        record(fault.what());
    }
    return faults_met_ == before;
}

void Document::charge(std::size_t values) {
    values_read_ += values;
    if (values_read_ > limits::expanded_values) {
        record(fmt::format("with defaults, extends and sweeps applied, the cases are over the "
                           "limit of {} values",
                           limits::expanded_values));
        finish();
    }
}

void Document::finish() const {
    if (!faults_.empty()) {
        throw Error(join(faults_, "\n"));
    }
}

bool is_whole(double x) {
    return x == std::trunc(x) && std::abs(x) <= 0x1p53 && (x != 0 || !std::signbit(x));
}

void check_version(const Field& root) {
    if (const auto version = root.find("version"); version && version->integer() != 1) {
        version->fail(fmt::format("this gradcheck reads version 1, not {}{}", version->integer(),
                                  version->integer() > 1 ? "; use a newer gradcheck" : ""));
    }
}

std::string peek_kind(std::istream& stream) {
    KindListener listener;
    listener.listen(stream);
    return listener.kind;
}

std::string read_text(const std::string& path) {
    std::optional<std::string> text = read_file(path, largest_file);
    if (!text) {
        refuse_size(path);
    }
    return *std::move(text);
}

std::string one_line(std::string_view text) {
    constexpr std::size_t longest = 200;
    std::string line;
    for (const char letter : text.substr(0, longest)) {
        const auto code = static_cast<unsigned char>(letter);
        line += code < ' ' ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
    }
    return text.size() > longest ? line + "..." : line;
}

} // namespace gradcheck::spec
