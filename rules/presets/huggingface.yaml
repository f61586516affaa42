description: Download models and data sets; no uploads
allow:
  - GET,HEAD https://huggingface.co
  - POST https://huggingface.co/api/*/*/*/paths-info/*
  - GET,HEAD https://*.hf.co
url_command: printenv HF_ENDPOINT
mirror:
  - GET,HEAD {url}/**
  - POST {url}/api/*/*/*/paths-info/*
