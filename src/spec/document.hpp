#pragma once

#include <gradcheck/error.hpp>
#include <gradcheck/value.hpp>

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gradcheck::spec {

using Json = nlohmann::ordered_json;
using Words = std::vector<std::string>;

class Document;

/// Something wrong at one place of a document. The rest can still be read.
class Fault : public Error {
  public:
    using Error::Error;
};

/// A JSON value that knows where it was written. Accessors throw Fault on another type. Replacing
/// a child changes this copy alone, so cases inherit and sweep without copying any data.
class Field {
  public:
    enum class Type : std::uint8_t { null, flag, number, text, list, object };

    Field(Document& document, const Json& json, std::string scope = {}, std::string path = {},
          std::string key = {});

    [[nodiscard]] Document& document() const { return *document_; }
    [[nodiscard]] bool is(Type type) const;
    /// Its key in its object.
    [[nodiscard]] const std::string& key() const { return key_; }
    /// Equal for two fields that are the same piece of the file.
    [[nodiscard]] const void* identity() const { return json_; }
    /// The same value, at a place that messages call `scope`.
    [[nodiscard]] Field scoped(std::string scope) const;

    [[noreturn]] void fail(std::string_view cause) const;
    /// "expected <what>, got <this value>".
    [[noreturn]] void expected(std::string_view what) const;
    /// Records a fault and goes on.
    void complain(std::string_view cause) const;

    [[nodiscard]] bool flag() const;
    [[nodiscard]] Index integer() const;
    [[nodiscard]] Index integer(Index lowest, Index highest) const;
    [[nodiscard]] std::uint64_t natural() const;
    [[nodiscard]] double number() const;
    /// A tensor's element: also a flag, "nan", "inf" or "-inf".
    [[nodiscard]] double element() const;
    [[nodiscard]] const std::string& text() const;
    /// The position among `words` of this text, in any letter case.
    [[nodiscard]] std::size_t choice(std::string_view what, const Words& words) const;
    [[nodiscard]] DType dtype() const;
    [[nodiscard]] DType floating_dtype() const;
    [[nodiscard]] DType working_dtype() const;
    [[nodiscard]] Words texts() const;
    [[nodiscard]] Value value() const;
    /// Nested lists of elements: as bool if they are flags, and otherwise as fp64.
    [[nodiscard]] Tensor tensor() const;
    [[nodiscard]] std::string compact() const;

    [[nodiscard]] std::vector<Field> items() const;
    [[nodiscard]] std::vector<Field> members() const;
    /// A member that is null counts as absent.
    [[nodiscard]] std::optional<Field> find(std::string_view key) const;
    [[nodiscard]] Field at(std::string_view key) const;
    /// Complains of each other key, and returns whether there is none.
    bool allow_keys(const Words& known) const; // NOLINT(modernize-use-nodiscard)

    /// Children to replace. A missing member starts as an empty object.
    Field& member(const std::string& key);
    Field& item(std::size_t position);
    void set(const std::string& key, Field value);

  private:
    [[nodiscard]] std::vector<Field> children() const;
    [[nodiscard]] Field child(const Json& json, const std::string& key) const;
    [[nodiscard]] Field child(const Json& json, std::size_t position) const;
    [[nodiscard]] std::string located(std::string_view cause) const;
    void read_elements(const Shape& shape, std::size_t axis, std::vector<double>& values) const;

    Document* document_;
    const Json* json_;
    std::string scope_;
    std::string path_;
    std::string key_;
    std::vector<Field> edited_; ///< All the children, once one has been replaced.
};

/// A JSON file, and the faults found in it so far. A whole number is an integer however written.
class Document {
  public:
    /// Throws Error for bad syntax.
    Document(std::string_view text, std::string file);
    ~Document();

    [[nodiscard]] const std::string& file() const { return file_; }
    /// A path that the file gives relative to itself.
    [[nodiscard]] std::string beside(const std::string& path) const;
    [[nodiscard]] Field root() { return {*this, *json_}; }

    void record(const std::string& fault);
    /// Records a Fault that `read` throws. Returns whether it met none, thrown or recorded.
    bool attempt(const std::function<void()>& read);
    /// Counts values against the limit.
    void charge(std::size_t values);
    /// Throws Error with every fault, if there is one.
    void finish() const;

  private:
    std::string file_;
    std::unique_ptr<Json> json_;
    Words faults_;
    std::size_t faults_met_ = 0;
    std::size_t values_read_ = 0;
};

/// Whether an integer says the same. None says -0.
bool is_whole(double x);

/// Checks the `version` of a spec or policy.
void check_version(const Field& root);

/// A top-level "kind" that comes before any "cases", read without loading the rest; else "".
std::string peek_kind(std::istream& stream);

/// A file's text. Throws Error if it cannot be read or is over the size limit.
std::string read_text(const std::string& path);

/// A user's text within a message, cut if it is long.
std::string one_line(std::string_view text);
inline std::string quote(std::string_view text) { return "'" + one_line(text) + "'"; }

} // namespace gradcheck::spec
