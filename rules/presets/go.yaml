description: Download Go modules and their checksums
allow:
  - https://proxy.golang.org
  - https://sum.golang.org
  - GET,HEAD https://storage.googleapis.com/proxy-golang-org-prod/**
public_url: https://proxy.golang.org
url_command: go env GOPROXY
url_separators: ",|"
url_keywords: [direct, "off"]
mirror:
  - GET,HEAD {url}/**
