# Add to .gitlab-ci.yml. The runner needs a GPU, and losscheck installed from its .deb.
losscheck:
  tags: [gpu]
  script:
    - /usr/share/losscheck/ci/gate --candidate my_loss.py:ctc
  artifacts:
    when: always
    paths: [losscheck-results]
    reports:
      junit: losscheck-results/*/junit.xml
