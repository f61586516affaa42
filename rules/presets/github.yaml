description: Clone, fetch, download releases and read the API; no pushing
narrowing: OWNER/REPO
names: repository
# git fetches by POST to git-upload-pack, and pushes by POST to git-receive-pack.
allow:
  - GET,HEAD https://github.com
  - POST https://github.com/*/*/git-upload-pack
  - GET,HEAD https://api.github.com
  - https://codeload.github.com
  - https://raw.githubusercontent.com
  - https://objects.githubusercontent.com
  - https://release-assets.githubusercontent.com
# Release files have signed URLs that do not name their repository.
narrowed:
  - GET,HEAD https://github.com/{name}/**
  - GET,HEAD https://github.com/{name}.git/**
  - POST https://github.com/{name}/git-upload-pack
  - POST https://github.com/{name}.git/git-upload-pack
  - GET,HEAD https://api.github.com/repos/{name}/**
  - GET,HEAD https://codeload.github.com/{name}/**
  - GET,HEAD https://raw.githubusercontent.com/{name}/**
  - https://objects.githubusercontent.com
  - https://release-assets.githubusercontent.com
public_url: https://github.com
# Longer paths reach routes that end in a name of the caller's choice, such as Gitea's
# POST /api/v1/repos/OWNER/REPO/contents/FILE and POST /OWNER/REPO/wiki/PAGE.
mirror:
  - GET,HEAD {url}/**
  - POST {url}/*/git-upload-pack
  - POST {url}/*/*/git-upload-pack
  - POST {url}/*/*/*.git/git-upload-pack
narrowed_mirror:
  - GET,HEAD {url}/{name}/**
  - GET,HEAD {url}/{name}.git/**
  - POST {url}/{name}/git-upload-pack
  - POST {url}/{name}.git/git-upload-pack
  - GET,HEAD {url}/api/v3/repos/{name}/**
