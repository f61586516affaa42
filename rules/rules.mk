# Presets and agent profiles are built in: each file becomes {"name", "text"} in a list that
# preset.c or agent.c includes. The folder is a prerequisite so that a removed file is noticed.
$(BUILD)/generated/presets.inc: $(wildcard rules/presets/*.yaml) rules/presets
$(BUILD)/generated/agents.inc: $(wildcard rules/agents/*.yaml) rules/agents
$(BUILD)/generated/presets.inc $(BUILD)/generated/agents.inc:
	@mkdir -p $(@D)
	@for file in $(sort $(filter %.yaml,$^)); do \
		echo "{\"$$(basename $$file .yaml)\","; \
		sed 's/[\\"?]/\\&/g; s/.*/ "&\\n"/' $$file; \
		echo "},"; \
	done > $@

$(BUILD)/rules/preset.o: $(BUILD)/generated/presets.inc
$(BUILD)/rules/agent.o: $(BUILD)/generated/agents.inc
