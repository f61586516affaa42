description: Install and audit npm packages; no publishing
narrowing: NAME
names: npm
url_command: npm config get registry
mirror:
  - GET,HEAD {url}/**
  - POST {url}/-/npm/v1/security/advisories/bulk
  - POST {url}/-/npm/v1/security/audits
  - POST {url}/-/npm/v1/security/audits/quick
# npm asks for a scoped package as @scope%2fname, and for its tarball as @scope/name.
narrowed_mirror:
  - GET,HEAD {url}/{name}/**
  - GET,HEAD {url}/{escaped}/**
  - POST {url}/-/npm/v1/security/advisories/bulk
  - POST {url}/-/npm/v1/security/audits
  - POST {url}/-/npm/v1/security/audits/quick
