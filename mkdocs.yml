site_name: wgarray
strict: true
theme: readthedocs
hooks: [scripts/manual.py]
validation:
  anchors: warn
nav:
  - Start: index.md
  - install.md
  - usage.md
  - placement.md
  - porting.md
  - transforms.md
  - nn.md
  - interoperability.md
  - scaling.md
  - performance.md
  - differences.md
  - limits.md
  - numerics.md
  - coverage.md
  - conformance.md
  - architecture.md
  - contributing.md
  - changelog.md
