OLDEST := $(VENV)-oldest

.PHONY: test-platform test-deployments test-oldest pex

test-platform: test-deployments test-oldest

# A standalone cluster, a Spark Connect server, the Databricks tasks, fresh installs and crashes.
test-deployments: $(VENV)/.ready
	$(BIN)/pytest tests/platform
	$(BIN)/pytest -m slow

test-oldest: $(OLDEST)/.ready
	$(OLDEST)/bin/pytest $(TESTS)

pex: $(VENV)/.ready
	PYTHON=$(BIN)/python deploy/pack.sh

# uv finds Python 3.12 or fetches it. A pyenv shim answers only if PYENV_VERSION names it.
$(OLDEST)/.ready: deploy/oldest-stack.txt pyproject.toml $(VENV)/.ready
	PYENV_VERSION=3.12 $(BIN)/uv venv --quiet --clear --python 3.12 $(OLDEST)
	$(BIN)/uv pip install --quiet --python $(OLDEST) --requirements $< --group dev --editable '.[spark]'
	@touch $@
