# The CNI plugin runs on a node, outside the daemon's image, so it is a program of its own that
# needs only jansson. The one in static/ needs nothing, and is the one that the image carries.

all: $(BUILD)/postern-cni

$(BUILD)/static/postern-cni: CNI_LDFLAGS := -static-pie
$(BUILD)/postern-cni $(BUILD)/static/postern-cni: $(BUILD)/cli/cni/main.o $(ARCHIVE)
	@mkdir -p $(@D)
	@echo "  LINK $@"
	@$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) $(CNI_LDFLAGS) -o $@ $^ $(shell $(PKG_CONFIG) --libs jansson)
