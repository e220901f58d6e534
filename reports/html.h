#pragma once

#include <string>
#include <vector>

/// What all our pages are built from.
namespace losscheck {

/// The cells are text, and are escaped.
[[nodiscard]] std::string table_row(const std::vector<std::string>& cells, const char* tag = "td");
/// `body` is HTML.
[[nodiscard]] std::string html_page(const std::string& title, const std::string& body);

}  // namespace losscheck
