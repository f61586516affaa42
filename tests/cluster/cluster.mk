# `make test-cluster`: our manifests on a real node, in the lab. Needs root.

.PHONY: test-cluster test-cnitool
test-packages: test-cnitool
test-cnitool:
	@tests/install-conda cni cni

test-cluster:
	@tests/install-packages build lab tests cluster
	@tests/install-conda cluster etcd kubernetes-client=1.34 kubernetes-node=1.34 kubernetes-server=1.34
	@$(MAKE) $(SUBMAKE_FLAGS) all $(BUILD)/static/postern-cni
	POSTERN=$(BUILD)/postern $(PYTHON) -m pytest --timeout 600 tests/cluster
