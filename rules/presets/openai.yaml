description: Call OpenAI's API; with :inference, only its models
narrowing: inference
names: keyword
allow:
  - https://api.openai.com
# tool= has the body read. No hosted tool is called none.
narrowed:
  - POST https://api.openai.com/v1/responses tool=none
  - POST https://api.openai.com/v1/responses/compact tool=none
  - POST https://api.openai.com/v1/responses/input_tokens tool=none
  - POST https://api.openai.com/v1/chat/completions tool=none
  - POST https://api.openai.com/v1/completions tool=none
  - POST https://api.openai.com/v1/embeddings tool=none
  - GET https://api.openai.com/v1/models
  - GET https://api.openai.com/v1/models/*
public_url: https://api.openai.com
url_command: printenv OPENAI_BASE_URL
url_endings: /v1
# Most gateways keep the /v1. The endpoint that Codex uses with a ChatGPT login has none.
narrowed_mirror:
  - POST {url}/v1/responses tool=none
  - POST {url}/v1/responses/compact tool=none
  - POST {url}/v1/responses/input_tokens tool=none
  - POST {url}/v1/chat/completions tool=none
  - POST {url}/v1/completions tool=none
  - POST {url}/v1/embeddings tool=none
  - GET {url}/v1/models
  - GET {url}/v1/models/*
  - POST {url}/responses tool=none
  - POST {url}/responses/compact tool=none
  - POST {url}/responses/input_tokens tool=none
  - POST {url}/chat/completions tool=none
  - POST {url}/completions tool=none
  - POST {url}/embeddings tool=none
  - GET {url}/models
  - GET {url}/models/*
