#include <fmt/format.h>
#include <tbb/global_control.h>

#include <CLI/CLI.hpp>

#include "cases/errors.h"
#include "harness/commands/commands.h"
#include "harness/workers/worker.h"
#include "reports/text.h"

namespace losscheck {
namespace {

using Command = int (*)(const Arguments&);

/// CLI::Range lets NaN through, since it is neither below nor above.
CLI::Validator real_range(double low, double high) {
  const auto check = [=](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return value >= low && value <= high ? ""
                                         : fmt::format("it is '{}'; expected a number from {} to {}", text, low, high);
  };
  return {check, ""};
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", LOSSCHECK_VERSION);
    app_.footer(
        "Exit status: 0 every candidate earned a pass, 1 divergence, 2 bad input or usage, 125 could not test.");
    if (const char* python = std::getenv("LOSSCHECK_PYTHON")) arguments_.run.placement.python = python;
    app_.require_subcommand(0, 1);
    add_run();
    add_file_commands();
    add_tool_commands();
  }

  int run(int argc, char** argv) {
    bool is_parsed = true;
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (app_.exit(error) == 0) return 0;  // It has shown the help or the version.
      is_parsed = false;
    }
    void_earlier_results({argv + 1, argv + argc});
    if (!is_parsed) return 2;
    for (const CLI::Option* option : app_.get_options()) {
      if (option->count() > 0 && command_ != run_command)
        refuse(option->get_name(), " stands before the command's name; put it after");
    }
    if (!budget_.empty()) arguments_.selection.tolerance = parse_tolerance(budget_);
    if (atol_) arguments_.selection.tolerance = fixed_tolerance(*atol_, rtol_);
    for (const std::string& promise : promises_) arguments_.selection.promises.insert(parse_id<Promise>(promise));
    std::vector<std::string>& candidates = arguments_.selection.candidates;
    for (const std::string& spec : candidates) {
      if (std::ranges::count(candidates, spec) > 1) refuse("--candidate ", spec, " is given twice");
    }
    for (const auto* names : {&arguments_.selection.checks.only, &arguments_.selection.checks.without}) {
      for (const std::string& check : *names) std::ignore = find_check(check);
    }
    read_contract();
    require_distinct_files(arguments_);
    std::optional<tbb::global_control> threads;
    if (arguments_.threads > 0) {
      threads.emplace(tbb::global_control::max_allowed_parallelism, arguments_.threads);
      setenv("OMP_NUM_THREADS", std::to_string(arguments_.threads).c_str(), 1);
    }
    return command_(arguments_);
  }

 private:
  CLI::App& add_command(const char* name, const char* description, Command command) {
    return *app_.add_subcommand(name, description)->callback([this, command] { command_ = command; });
  }

  /// Repeatable, one value at a time, so that it does not swallow a positional argument.
  template <typename List>
  static CLI::Option* add_list(CLI::App& app, const char* name, List& list, const char* description) {
    return app.add_option(name, list, description)->allow_extra_args(false);
  }

  void read_contract() {
    Selection& selection = arguments_.selection;
    Contract& contract = selection.contract;
    for (const std::string& name : ops_) selection.ops.push_back(op_named(name));
    if (selection.ops.size() == 1) contract.op = spec(selection.ops.front()).name;
    for (const std::string& words : forms_) contract.forms.merge(parse_ids<Form>(words));
    for (const std::string& words : assumptions_) contract.assumptions.merge(parse_ids<Assumption>(words));
    for (const std::string& argument : function_arguments_) {
      const std::size_t equals = argument.find('=');
      if (equals == 0 || equals == std::string::npos) refuse("--arg is '", argument, "'; expected PARAMETER=VALUE");
      contract.arguments[argument.substr(0, equals)] = argument.substr(equals + 1);
    }
    const bool has_users_code = std::ranges::any_of(
        selection.candidates, [](const std::string& text) { return parse_candidate(text).names_code(); });
    const bool has_forms = !contract.forms.empty() || !contract.arguments.empty();
    if (has_forms && !has_users_code && command_ != check_command)
      refuse("--takes and --arg describe your own function or plug-in, and no --candidate names one");
  }

  void add_contract(CLI::App& app) {
    add_list(app, "--takes", forms_,
             "The form that your code wants, such as log_probs,time_major; see verify list contracts")
        ->type_name("FORMS");
    add_list(app, "--assume", assumptions_,
             "What it need not withstand, such as finite_padding; see verify list contracts")
        ->type_name("WORDS");
  }

  void add_ops(CLI::App& app) {
    add_list(app, "--op", ops_, "Only problems of this op; and the op of a function that has no parameter for it")
        ->type_name("OP")
        ->delimiter(',');
  }

  void add_candidates(CLI::App& app) {
    add_list(app, "--candidate", arguments_.selection.candidates,
             "What to run: a library, [torch:|jax:]FILE.py:FUNCTION, MODULE:FUNCTION likewise, or LIBRARY.so; see "
             "verify list candidates")
        ->type_name("SPEC");
    add_ops(app);
    add_contract(app);
    add_list(app, "--arg", function_arguments_, "What a function's parameter gets: one of our names, or a constant")
        ->type_name("PARAMETER=VALUE");
    add_list(app, "--dtype", arguments_.selection.dtypes, "float32, float64, float16 or bfloat16, separated by commas")
        ->delimiter(',');
    add_placement(app);
  }

  void add_placement(CLI::App& app) {
    Placement& placement = arguments_.run.placement;
    app.add_option("--device", placement.device, "auto, cuda, cuda:N, or cpu (for our kernels, the emulator)");
    app.add_flag("--exclusive", placement.exclusive,
                 "One process at a time on the device (default: if the card is in exclusive-process mode)");
    app.add_option("--python", placement.python,
                   "The interpreter for Python candidates (default: $LOSSCHECK_PYTHON, or python3)")
        ->type_name("PATH");
    app.add_option("--timeout", placement.timeout,
                   "Seconds for one call of foreign code (default: 60, more on large problems)")
        ->check(real_range(1e-3, 1e6));
  }

  void add_budget(CLI::App& app) {
    CLI::Option* budget = app.add_option("--budget", budget_, "standard or strict (default: strict for our own code)")
                              ->check(CLI::IsMember({"standard", "strict"}));
    CLI::Option* atol =
        app.add_option("--atol", atol_, "With --rtol, allow atol + rtol * |reference| instead")->excludes(budget);
    atol->needs(app.add_option("--rtol", rtol_, "See --atol")->needs(atol));
  }

  void add_results(CLI::App& app) {
    app.add_flag("-v,--verbose", arguments_.verbose, "Print every row and every remark, even for a suite");
    app.add_option("--baseline", arguments_.baseline,
                   "An earlier run's JSON results: whatever passed there must pass now")
        ->type_name("FILE");
    app.add_option("--json", arguments_.json, "Write the results as JSON")->type_name("FILE");
    app.add_option("--junit", arguments_.junit, "Write the results as JUnit XML")->type_name("FILE");
    app.add_option("--markdown", arguments_.markdown, "Write a job summary")->type_name("FILE");
  }

  void add_reports(CLI::App& app) {
    app.add_option("--out", arguments_.run.out, "The folder for reports (default: divergences)")->type_name("DIR");
    app.add_option("--max-report-mib", arguments_.run.max_report_mib, "Keep a report's arrays below this (default: 64)")
        ->check(real_range(0.0, 1e6));
    app.add_option("--search-seconds", arguments_.run.search_seconds,
                   "Time for experiments on what sets a candidate's faults off (default: 90)")
        ->check(real_range(0.0, 1e6));
    app.add_option("--known", arguments_.run.known, "A TOML file of accepted failures")->type_name("FILE");
    add_budget(app);
    add_results(app);
  }

  void add_checks(CLI::App& app) {
    add_list(app, "--check", arguments_.selection.checks.only, "Run only these checks; see verify list")
        ->type_name("NAME")
        ->delimiter(',');
    add_list(app, "--skip-check", arguments_.selection.checks.without, "Leave out these checks")
        ->type_name("NAME")
        ->delimiter(',');
    add_list(app, "--promise", promises_, "Hold the candidates to more; see verify list")
        ->type_name("NAME")
        ->delimiter(',');
    app.add_option("--runs", arguments_.selection.runs,
                   "Make each check this often, for a fault that comes and goes (default: 1, or a report's)")
        ->check(CLI::Range(1, most_runs));
  }

  void add_settings(CLI::App& app) {
    add_list(app, "--set", arguments_.selection.settings,
             "What a dump lacks (op, blank, layout, reduction, dtype, length_unit, an option), where an array is "
             "(grad=ENTRY, group=NAME), or what is unrelated (ignore=GLOB)")
        ->type_name("NAME=VALUE");
  }

  void add_cases(CLI::App& app) {
    add_list(app, "--case", arguments_.selection.cases, "A case's name, or a shell pattern")->type_name("GLOB");
    add_list(app, "--catalogue", arguments_.selection.catalogues, "A TOML file with more cases")->type_name("FILE");
  }

  CLI::Option* add_seed(CLI::App& app, const char* description) {
    return app.add_option("--seed", arguments_.selection.seed, description)
        ->check(CLI::Range(Index{0}, Index{1} << 53U));
  }

  void add_run() {
    Selection& selection = arguments_.selection;
    add_cases(app_);
    app_.add_option("--input", selection.inputs, "Problem files to run, or reports to replay")->type_name("FILE");
    app_.add_option("--suite", selection.suite, "quick (the default), full or stress");
    add_candidates(app_);
    app_.add_option("--seeds", selection.seeds, "Seeds 0 to N-1 (default: 2, and 1 for large cases)")
        ->check(CLI::Range(1, 1000000))
        ->excludes(add_seed(app_, "Only this seed"));
    add_checks(app_);
    add_settings(app_);
    app_.add_flag("--fail-fast", arguments_.run.fail_fast, "Stop at the first divergence");
    app_.add_option("--shard", arguments_.shard, "Run part I of N, counted from 1")->type_name("I/N");
    add_reports(app_);
  }

  void add_file_commands() {
    CLI::App& eval = add_command("eval", "Compute a problem's outputs (by default with the reference)", eval_command);
    eval.add_option("FILE", arguments_.paths)->required()->expected(1);
    eval.add_option("-o,--output", arguments_.output, "The HDF5 file to write")->required();
    add_candidates(eval);
    add_settings(eval);

    CLI::App& check =
        add_command("check", "Judge the outputs stored in a dump; with two, say which side is wrong", check_command);
    check.add_option("FILE", arguments_.paths)->required()->expected(1, 2);
    add_settings(check);
    add_contract(check);
    add_reports(check);

    CLI::App& show = add_command("show", "Explain a report, or a folder of them", show_command);
    show.add_option("REPORT", arguments_.paths)->required()->expected(1);
    show.add_option("--html", arguments_.html, "Write a page, or for a folder an index and its pages")
        ->type_name("FILE");

    CLI::App& shrink =
        add_command("shrink", "Reduce a report's problem while the same check keeps failing", shrink_command);
    shrink.add_option("REPORT", arguments_.paths)->required()->expected(1);
    shrink.add_option("-o,--output", arguments_.output, "The report to write")->required();
    add_list(shrink, "--catalogue", arguments_.selection.catalogues,
             "The TOML file of a report too large to hold its problem")
        ->type_name("FILE");
    add_candidates(shrink);
    add_checks(shrink);
    add_budget(shrink);

    CLI::App& merge = add_command("merge", "Join the shards of one run", merge_command);
    merge.add_option("DIR", arguments_.paths, "Each shard's --out folder")->required();
    add_results(merge);

    CLI::App& known = add_command("known", "Write a known-failures file from a run's JSON results", known_command);
    known.add_option("RESULTS", arguments_.paths)->required()->expected(1);
    known.add_option("-o,--output", arguments_.output, "The TOML file to write")->required();
    known.add_option("--reason", arguments_.reason, "Why the new failures are accepted")->required();
  }

  void add_tool_commands() {
    CLI::App& list = add_command("list", "Show the cases, checks and candidates", list_command);
    list.add_option("WHAT", arguments_.paths, "Only this: cases, checks, contracts or candidates; or coverage")
        ->expected(1)
        ->check(CLI::IsMember({"cases", "checks", "contracts", "candidates", "coverage"}));
    add_cases(list);

    CLI::App& fuzz = add_command("fuzz", "Judge random problems, biased to edges", fuzz_command);
    fuzz.add_option("--seconds", arguments_.seconds, "How long (default: 60)")->check(real_range(1e-3, 1e9));
    fuzz.add_option("--count", arguments_.count, "Stop after this many problems")->check(CLI::PositiveNumber);
    add_seed(fuzz, "The first problem's seed (default: 0)");
    fuzz.add_flag("--fail-fast", arguments_.run.fail_fast, "Stop at the first divergence");
    add_candidates(fuzz);
    add_checks(fuzz);
    add_reports(fuzz);

    CLI::App& survey = add_command("survey", "Show what each installed library can be trusted with", survey_command);
    add_list(survey, "--candidate", arguments_.selection.candidates,
             "Only this library (default: all that are installed)")
        ->type_name("SPEC");
    add_ops(survey);
    add_placement(survey);
    survey.add_option("--out", arguments_.run.out, "The folder for reports (default: divergences)")->type_name("DIR");
    survey.add_option("--json", arguments_.json, "Write the table as JSON")->type_name("FILE");
    survey.add_option("--markdown", arguments_.markdown, "Write the table as Markdown")->type_name("FILE");
    survey.add_option("--html", arguments_.html, "Write the table as a page")->type_name("FILE");

    CLI::App& bench = add_command("bench", "Time loss and gradient, side by side", bench_command);
    add_candidates(bench);
    add_list(bench, "--shape", arguments_.shapes, "A built-in shape's name or pattern, or OP:B,T,U,V")
        ->type_name("SHAPE");
    bench.add_option("--seconds", arguments_.seconds, "Timing for each result (default: 0.3)")
        ->check(real_range(1e-3, 1e4));
    bench.add_option("--threads", arguments_.threads, "CPU threads, for us and for the peers")
        ->check(CLI::Range(1, 4096));
    bench.add_option("--json", arguments_.json, "Write the results as JSON")->type_name("FILE");

    CLI::App& prints =
        add_command("fingerprints", "Show that this machine's kernels give the recorded bits", fingerprints_command);
    prints.add_option("--device", arguments_.run.placement.device, "auto, cuda, cuda:N or cpu");
    prints.add_option("--suite", arguments_.selection.suite, "quick (the default) or full");
    prints.add_option("-o,--output", arguments_.output, "Write the fingerprints instead of comparing them");

    add_command("env", "Show the build, the machine and its GPUs", env_command);
    add_command("worker", "",
                [](const Arguments& arguments) {
                  serve_as_worker(
                      [&] { return make_local_candidate(parse_candidate(arguments.paths[0]), arguments.paths[1]); });
                  return 0;
                })
        .group("")
        ->add_option("SPEC", arguments_.paths)
        ->required()
        ->expected(2);
  }

  CLI::App app_{"Tells whether a CTC or RNN-T implementation is right, and where it goes wrong.", "verify"};
  Arguments arguments_;
  Command command_ = run_command;
  std::vector<std::string> promises_;
  std::vector<std::string> ops_;
  std::vector<std::string> forms_;
  std::vector<std::string> assumptions_;
  std::vector<std::string> function_arguments_;
  std::string budget_;
  std::optional<double> atol_;
  double rtol_ = 0;
};

int fail(int status, const std::string& message) {
  std::fflush(stdout);
  std::fprintf(stderr, "verify: %s\n", printable(message).c_str());
  return status;
}

}  // namespace
}  // namespace losscheck

int main(int argc, char** argv) {
  using namespace losscheck;
  try {
    handle_interrupts();
    return CommandLine().run(argc, argv);
  } catch (const InputError& error) {
    return fail(2, error.what());
  } catch (const std::bad_alloc&) {
    return fail(125, "could not test: out of memory");
  } catch (const std::exception& error) {
    return fail(125, std::string("could not test: ") + error.what());
  }
}
