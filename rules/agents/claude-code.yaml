# Anthropic's Claude Code
presets:
  - anthropic:inference
allow:
  # The settings and limits that an organisation sets for its members.
  - GET https://api.anthropic.com/api/claude_code/settings
  - GET https://api.anthropic.com/api/claude_code/policy_limits
secrets:
  ANTHROPIC_API_KEY:
    optional: true
    to: [https://api.anthropic.com]
  CLAUDE_CODE_OAUTH_TOKEN:
    optional: true
    to: [https://api.anthropic.com]
# Allowed only when neither secret is set.
login:
  - GET https://api.anthropic.com/api/hello
  - GET https://platform.claude.com/v1/oauth/hello
  - POST https://platform.claude.com/v1/oauth/token
  - GET https://api.anthropic.com/api/oauth/profile
  - GET https://api.anthropic.com/api/oauth/claude_cli/roles
files:
  write: [":/"]  # the top of the repository, or else the working folder
run:
  name: claude-code
  private_home: claude-code
  clear_env: true
  allow_mounts: true  # its sandbox is bubblewrap
  env:
    - COLORTERM
    - SHELL
    - CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
    - CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1
  setup: |
    [ -d ~/.claude ] || mkdir -p ~/.claude
    # Postern limits the hosts, so Claude Code's sandbox and WebFetch need not.
    # For uid 0, that sandbox cannot mount a /proc of its own.
    [ -e ~/.claude/settings.json ] || cat > ~/.claude/settings.json <<END
    {
      "skipWebFetchPreflight": true,
      "sandbox": {
        "network": {"allowedDomains": ["*"]},
        "filesystem": {"allowWrite": ["~"]},
        "enableWeakerNestedSandbox": $([ "$(id -u)" = 0 ] && echo true || echo false)
      }
    }
    END
    if [ -z "$ANTHROPIC_API_KEY$CLAUDE_CODE_OAUTH_TOKEN" ]; then
      [ -e ~/.claude/.credentials.json ] || cat >&2 <<END
    postern: Claude Code has no credential. Set one of these outside, where Postern keeps it:
      ANTHROPIC_API_KEY        an API key from the Claude Console
      CLAUDE_CODE_OAUTH_TOKEN  for a subscription, what 'claude setup-token' prints
    Or log in here. That login is kept for this project, and all that the agent runs can read it.
    END
    elif ! grep -qs '"hasCompletedOnboarding": *true' ~/.claude.json; then
      # Answers the first start's questions.
      project=$(git rev-parse --show-toplevel 2>/dev/null || pwd -P)
      cat > ~/.claude.json <<END
    {
      "hasCompletedOnboarding": true,
      "projects": {
        "$(printf %s "$project" | sed 's/["\\]/\\&/g')": {"hasTrustDialogAccepted": true}
      }
    }
    END
    fi
    # It asks whether to use each new key, and the answer that it recommends is no.
    # It knows a key by the last 20 characters.
    ending=${ANTHROPIC_API_KEY#"${ANTHROPIC_API_KEY%????????????????????}"}
    ending=${ending:-$ANTHROPIC_API_KEY}
    if [ -n "$ending" ] && ! grep -q -e "\"$ending\"" ~/.claude.json; then
      grep -q '"customApiKeyResponses"' ~/.claude.json ||
        sed -i '1s/{/{"customApiKeyResponses": {"approved": []},/' ~/.claude.json
      sed -i "s/\"approved\": \[/&\"$ending\",/; s/\"$ending\",\]/\"$ending\"]/" ~/.claude.json
    fi
