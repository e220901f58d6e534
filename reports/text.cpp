#include "reports/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace losscheck {

std::string printable(const std::string& text) {
  // The JSON writer is the UTF-8 validator at hand.
  std::string valid =
      nlohmann::json::parse(nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  std::ranges::replace_if(
      valid, [](unsigned char c) { return (c < ' ' && c != '\n' && c != '\t') || c == 0x7f; }, '?');
  return valid;
}

std::string shell_command(const std::vector<std::string>& words) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-+=/.,:@").find(static_cast<char>(c)) != std::string_view::npos;
  };
  std::string command;
  for (const std::string& word : words) {
    if (!command.empty()) command += ' ';
    if (!word.empty() && std::ranges::all_of(word, is_plain)) {
      command += word;
      continue;
    }
    command += '\'';
    for (const char c : word) command += c == '\'' ? "'\\''" : std::string(1, c);
    command += '\'';
  }
  return command;
}

std::string html_escaped(const std::string& text) {
  std::string escaped;
  for (const char c : printable(text)) {
    const bool special = std::string_view("&<>\"'`|*_[]\\").find(c) != std::string_view::npos;  // Markdown's too.
    escaped += special ? "&#" + std::to_string(c) + ";" : std::string(1, c);
  }
  return escaped;
}

std::string indented(const std::string& lines, int spaces) {
  std::string result;
  for (const char c : lines) {
    if (result.empty() || result.back() == '\n') result.append(spaces, ' ');
    result += c;
  }
  return result;
}

std::pair<std::string, std::string> told_apart(double one, double other) {
  const auto text = [](double value, int digits) { return fmt::format("{:.{}g}", value, digits); };
  int digits = 9;
  while (digits < 17 && text(one, digits - 1) == text(other, digits - 1)) ++digits;
  return {text(one, digits), text(other, digits)};
}

std::string counted(long long count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

}  // namespace losscheck
