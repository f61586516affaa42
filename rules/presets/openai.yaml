description: Call OpenAI's API
allow:
  - https://api.openai.com
