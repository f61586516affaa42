description: Call Anthropic's API; with :inference, only its models
narrowing: inference
names: keyword
allow:
  - https://api.anthropic.com
# tool= has the body read. No hosted tool is called none.
narrowed:
  - POST https://api.anthropic.com/v1/messages tool=none
  - POST https://api.anthropic.com/v1/messages/count_tokens tool=none
  - GET https://api.anthropic.com/v1/models
  - GET https://api.anthropic.com/v1/models/*
public_url: https://api.anthropic.com
url_command: printenv ANTHROPIC_BASE_URL
url_endings: /v1
narrowed_mirror:
  - POST {url}/v1/messages tool=none
  - POST {url}/v1/messages/count_tokens tool=none
  - GET {url}/v1/models
  - GET {url}/v1/models/*
