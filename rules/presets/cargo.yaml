description: Download Rust crates and toolchains; no publishing
allow:
  - https://index.crates.io
  - https://static.crates.io
  - https://static.rust-lang.org
public_url: https://index.crates.io
url_prefix: sparse+
# A mirror keeps its crates beside the index, not below it.
url_endings: [/index]
mirror:
  - GET,HEAD {url}/**
