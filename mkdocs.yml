site_name: bcibroad
theme: {name: readthedocs}
markdown_extensions: [tables, fenced_code]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            docstring_section_style: list
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            separate_signature: true
            inherited_members: true
            filters: ["!^_"]
validation: {anchors: warn, omitted_files: warn}
nav:
  - index.md
  - Tutorials: [tutorial-paper.md, tutorial-benchmark.md, tutorial-headset.md]
  - Data: [recordings.md, preprocessing.md]
  - Evaluation: [evaluating.md, studies.md, baselines.md, report.md, moabb.md]
  - Models and live use: [models.md, pretrained.md, live.md, session.md, model-format.md]
  - Python: [python.md, api.md]
  - Methods: [riemann.md, methods.md, learners.md, experiments.md, benchmarks.md]
  - contributing.md
