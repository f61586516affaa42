description: Pull images from Docker Hub; no pushing
allow:
  - GET,HEAD https://registry-1.docker.io
  - GET,HEAD https://index.docker.io
  - GET,HEAD https://registry.hub.docker.com
  - GET,HEAD,POST https://auth.docker.io/token
  - https://production.cloudflare.docker.com
  - https://production.cloudfront.docker.com
  - GET,HEAD https://docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com/registry-v2/**
public_url: https://registry-1.docker.io
mirror:
  - GET,HEAD {url}/**
