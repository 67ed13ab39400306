site_name: rfsense
site_description: Detect and identify things in radio recordings, at the false-alarm rate you ask for.
use_directory_urls: false  # the built site opens from a folder, with no server
exclude_docs: "*.py"

theme:
  name: readthedocs
  highlightjs: false  # it would be loaded from another host
  navigation_depth: 2
extra_css: [style.css]

nav:
  - Start:
      - Overview: index.md
      - Which detector: choosing.md
      - Results in Python: python.md
      - File formats: formats.md
      - Coming from other tools: other-tools.md
  - Jobs:
      - Scan a capture: scan.md
      - Survey a band: survey.md
      - Logs of sweeps: sweeps.md
      - Sense a band: sense.md
      - Radar targets: radar.md
      - Radar point clouds: radar-fmcw.md
      - Reconfigurable surfaces: ris.md
      - Presence: presence.md
      - Emitters: emitters.md
  - Building blocks:
      - Thresholds: thresholds.md
      - Radar detectors: radar-library.md
      - Studies: studies.md
  - The papers:
      - Subspace detection: papers/subspace.md
      - Sensing through a surface: papers/ris.md
      - Presence behind obstacles: papers/presence.md
      - Emitter identification: papers/emitters.md
  - Reference:
      - Limits and faults: limits.md
      - Benchmarks: benchmarks.md
      - Public recordings: data.md
      - Architecture: architecture.md
  - API:
      - api/index.md
      - api/recordings.md
      - api/spectrum.md
      - api/radar.md
      - api/ris.md
      - api/presence.md
      - api/emitters.md
      - api/stats.md
      - api/signals.md
      - api/learning.md
      - api/studies.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/api/prepare.py]
            filters: public
            members_order: [__all__, source]
            group_by_category: false
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
            docstring_section_style: list
            line_length: 90
