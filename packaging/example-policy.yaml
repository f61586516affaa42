# A coding agent that works on one Python repository.
#   postern check --policy example-policy.yaml
#   postern explain --policy example-policy.yaml GET https://api.github.com/repos/acme/widgets
version: 1

presets:
  - anthropic  # the model's API
  - pypi  # install, but not publish
  - github:acme/widgets  # clone and read, but not push

allow:
  - GET,HEAD docs.python.org

# The sandbox's variable holds a placeholder, and a key of anyone else's is refused.
secrets:
  ANTHROPIC_API_KEY: {to: [api.anthropic.com], exclusive: true}

limits: {upload: 500MiB}
