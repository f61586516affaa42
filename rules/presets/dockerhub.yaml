description: Pull images from Docker Hub; no pushing
allow:
  - GET,HEAD https://registry-1.docker.io
  - GET,HEAD,POST https://auth.docker.io/token
  - https://production.cloudflare.docker.com
  - https://production.cloudfront.docker.com
mirror:
  - GET,HEAD {url}/**
