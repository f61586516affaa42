description: Install Python packages; no uploads
narrowing: NAME
names: python
allow:
  - GET,HEAD https://pypi.org
  - https://files.pythonhosted.org
# Files are found through a package's index page, and their names do not follow the package's.
narrowed:
  - GET,HEAD https://pypi.org/simple/{name}/**
  - GET,HEAD https://pypi.org/pypi/{name}/**
  - https://files.pythonhosted.org
public_url: https://pypi.org
url_command: pip config get global.index-url
# A mirror keeps its files beside the index, not below it.
url_endings: [/simple, /+simple]
mirror:
  - GET,HEAD {url}/**
narrowed_mirror:
  - GET,HEAD {url}/simple/{name}/**
  - GET,HEAD {url}/+simple/{name}/**
  - GET,HEAD {url}/pypi/{name}/**
  - GET,HEAD {url}/packages/**
  - GET,HEAD {url}/files/**
  - GET,HEAD {url}/+f/**
