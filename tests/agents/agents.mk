# The real coding agents of docs/agents.md, from their makers' npm packages.

AGENTS := build/agents
AGENT_PACKAGES := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4

.PHONY: test-agents
test-agents: test-packages
	@tests/install-packages agents
	@$(MAKE) $(SUBMAKE_FLAGS) all $(AGENTS)/installed
	POSTERN=$(BUILD)/postern $(PYTHON) -m pytest tests/agents $(AGENTS_FLAGS)

# Nothing of theirs runs outside the lab, so Claude Code's install script is left to the tests.
$(AGENTS)/installed: tests/agents/agents.mk
	rm -rf $(AGENTS)
	npm install --global --ignore-scripts --prefix $(AGENTS) $(AGENT_PACKAGES)
	touch $@
