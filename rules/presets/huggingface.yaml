description: Download models and data sets; no uploads
# paths-info ends in a revision, such as refs%2Fpr%2F1. The deny rule is for routes that look like a
# clone's: POST /api/jobs/NAMESPACE starts a job, and anyone can choose a namespace's name.
allow:
  - GET,HEAD https://huggingface.co
  - GET,HEAD https://.hf.co
  - POST https://huggingface.co/api/models/*/*/paths-info/**
  - POST https://huggingface.co/api/datasets/*/*/paths-info/**
  - POST https://huggingface.co/api/spaces/*/*/paths-info/**
  - POST https://huggingface.co/*/*/git-upload-pack
  - POST https://huggingface.co/datasets/*/*/git-upload-pack
  - POST https://huggingface.co/spaces/*/*/git-upload-pack
  - deny POST https://huggingface.co/api/*/git-upload-pack
public_url: https://huggingface.co
url_command: printenv HF_ENDPOINT
mirror:
  - GET,HEAD {url}/**
  - POST {url}/api/models/*/*/paths-info/**
  - POST {url}/api/datasets/*/*/paths-info/**
  - POST {url}/api/spaces/*/*/paths-info/**
  - POST {url}/*/*/git-upload-pack
  - POST {url}/datasets/*/*/git-upload-pack
  - POST {url}/spaces/*/*/git-upload-pack
  - deny POST {url}/api/*/git-upload-pack
