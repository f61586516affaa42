# The report's style sheet and script are built in, as lists of byte values.
$(BUILD)/generated/report_%.inc: audit/report/html.%
	@mkdir -p $(@D)
	@od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' > $@

$(BUILD)/audit/report/html.o: $(BUILD)/generated/report_css.inc $(BUILD)/generated/report_js.inc
