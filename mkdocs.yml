site_name: driftsplit
theme: readthedocs
nav:
  - Quick start: index.md
  - How good is my model now?: performance.md
  - After the alarm: after-the-alarm.md
  - Choosing a detector: choosing.md
  - How the Gaussian splits work: gaussian-splits.md
  - Tables, large and small: tables.md
  - Pipelines: pipelines.md
  - Saving and loading: files.md
  - Over time: over-time.md
  - Pitfalls: pitfalls.md
  - Benchmarks: benchmarks.md
  - Architecture: architecture.md
  - API reference: api.md
markdown_extensions: [tables, fenced_code]
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
