# Copy to .github/workflows/losscheck.yml. The runner needs a GPU, and losscheck installed from its .deb.
name: losscheck
on: [push, pull_request]
jobs:
  gate:
    runs-on: [self-hosted, gpu]
    steps:
      - uses: actions/checkout@v4
      - run: /usr/share/losscheck/ci/gate --candidate my_loss.py:ctc
      - if: always()
        run: cat losscheck-results/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: losscheck, path: losscheck-results}
