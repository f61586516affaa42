description: Download Go modules and their checksums
allow:
  - https://proxy.golang.org
  - https://sum.golang.org
  - GET,HEAD https://storage.googleapis.com/proxy-golang-org-prod/**
url_command: go env GOPROXY
mirror:
  - GET,HEAD {url}/**
