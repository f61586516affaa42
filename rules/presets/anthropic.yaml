description: Call Anthropic's API
allow:
  - https://api.anthropic.com
