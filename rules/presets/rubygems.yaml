description: Install Ruby gems; no pushing
# The index host serves the whole application, pushing included.
allow:
  - GET,HEAD https://rubygems.org
  - GET,HEAD https://index.rubygems.org
public_url: https://rubygems.org
url_command: gem sources --list
mirror:
  - GET,HEAD {url}/**
