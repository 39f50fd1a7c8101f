version: v2
modules:
  - path: .
    excludes: [.cache]
