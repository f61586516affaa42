description: Download Rust crates and toolchains; no publishing
allow:
  - https://index.crates.io
  - https://static.crates.io
  - https://static.rust-lang.org
# A mirror keeps its crates beside the index, not below it.
url_endings: [/index]
mirror:
  - GET,HEAD {url}/**
