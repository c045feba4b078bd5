#include "reports/formats.hpp"
#include "reports/json.hpp"
#include "reports/page.hpp"

namespace gradcheck::reports {

std::string html_report(const Report& report) {
    std::string page(page_template);
    const auto fill = [&](std::string_view placeholder, const std::string& text) {
        page.replace(page.find(placeholder), placeholder.size(), text);
    };
    // A headline holds no user's text. The data does, so nothing is searched for after it is in.
    const std::string headline = verdict(report).headline;
    fill("{{headline}}", headline);
    fill("{{headline}}", headline);
    fill("{{data}}", page_data(report));
    return page;
}

} // namespace gradcheck::reports
