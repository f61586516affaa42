# The presets are built in: each file becomes {"name", "text"} in a list that preset.c includes.
# The folder is a prerequisite so that a removed file is noticed.
PRESET_FILES := $(sort $(wildcard rules/presets/*.yaml))

$(BUILD)/generated/presets.inc: $(PRESET_FILES) rules/presets
	@mkdir -p $(@D)
	@for file in $(PRESET_FILES); do \
		echo "{\"$$(basename $$file .yaml)\","; \
		sed 's/[\\"?]/\\&/g; s/.*/ "&\\n"/' $$file; \
		echo "},"; \
	done > $@

$(BUILD)/rules/preset.o: $(BUILD)/generated/presets.inc
