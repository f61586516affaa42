description: Install Alpine packages
allow:
  - dl-cdn.alpinelinux.org
url_command: cat /etc/apk/repositories
mirror:
  - GET,HEAD {url}/**
