description: Install Ruby gems; no pushing
allow:
  - GET,HEAD https://rubygems.org
  - https://index.rubygems.org
url_command: gem sources --list
mirror:
  - GET,HEAD {url}/**
