# OpenAI's Codex
presets:
  - openai:inference
secrets:
  OPENAI_API_KEY:
    optional: true
    to: [https://api.openai.com]
# Allowed only when the secret is not set.
login:
  - POST https://auth.openai.com/api/accounts/deviceauth/usercode
  - POST https://auth.openai.com/api/accounts/deviceauth/token
  - POST https://auth.openai.com/oauth/token
  - POST https://chatgpt.com/backend-api/codex/responses tool=none
  - POST https://chatgpt.com/backend-api/codex/responses/compact tool=none
  - GET https://chatgpt.com/backend-api/codex/models
  - GET https://chatgpt.com/backend-api/wham/accounts/check
  - GET https://chatgpt.com/backend-api/wham/config/bundle
  - GET https://chatgpt.com/backend-api/wham/usage
quiet:
  # No setting turns these off.
  - GET https://chatgpt.com/backend-api/wham/**
  - GET https://raw.githubusercontent.com/openai/codex/main/announcement_tip.toml
files:
  write: [":/"]  # the top of the repository, or else the working folder
run:
  name: codex
  private_home: codex
  clear_env: true
  allow_mounts: true  # its sandbox is bubblewrap
  env:
    - COLORTERM
    - SHELL
  setup: |
    [ -d ~/.codex ] || mkdir -p ~/.codex
    quoted() { sed 's/["\\]/\\&/g; s/.*/"&"/'; }
    # Codex's sandbox keeps its commands from the network and from git, which Postern guards.
    [ -e ~/.codex/config.toml ] || cat > ~/.codex/config.toml <<END
    sandbox_mode = "workspace-write"
    web_search = "disabled"
    check_for_update_on_startup = false
    analytics.enabled = false
    feedback.enabled = false

    [features]
    api_key_model_discovery = false
    apps = false
    daemon_auto_start = false
    image_generation = false
    plugins = false

    [sandbox_workspace_write]
    network_access = true
    writable_roots = [$({ echo ~; git rev-parse --path-format=absolute --show-toplevel --git-dir \
      --git-common-dir 2>/dev/null || echo "$PWD/.git"; } | quoted | uniq | paste -sd,)]
    END
    heading="[projects.$(pwd -P | quoted)]"
    grep -qF -e "$heading" ~/.codex/config.toml ||
      printf '\n%s\ntrust_level = "trusted"\n' "$heading" >> ~/.codex/config.toml
    # In a terminal, Codex takes a key only from this file. A login made inside is put aside.
    auth=~/.codex/auth.json
    if grep -qs '"postern": true' "$auth"; then rm "$auth"; fi
    if [ -n "$OPENAI_API_KEY" ]; then
      [ ! -e "$auth" ] || mv "$auth" "$auth.login"
      echo "{\"auth_mode\": \"apikey\", \"OPENAI_API_KEY\": \"$OPENAI_API_KEY\", \"postern\": true}" > "$auth"
    elif [ ! -e "$auth" ] && [ -e "$auth.login" ]; then
      mv "$auth.login" "$auth"
    fi
    [ -e "$auth" ] || cat >&2 <<END
    postern: Codex has no credential. Set OPENAI_API_KEY outside, where Postern keeps it. Or log in:
      postern run --agent codex -- codex login --device-auth
    That login is kept for this project, and all that the agent runs can read it.
    END
