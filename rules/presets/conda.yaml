description: Install conda packages; no uploads
url_command: conda config --show channel_alias channels
mirror:
  - GET,HEAD {url}/**
