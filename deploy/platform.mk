PYTHON_oldest := 3.11
PYTHON_spark-4.0 := 3.12
PYTHON_spark-4.1 := 3.13

.PHONY: test-platform test-deployments test-slow test-oldest test-between pex

test-platform: test-deployments test-slow test-oldest test-between

# A standalone cluster, a Spark Connect server, the Databricks tasks and fresh installs.
test-deployments: $(VENV)/.ready
	$(BIN)/pytest tests/platform

test-slow: $(VENV)/.ready
	$(BIN)/pytest -m slow

test-oldest: $(VENV)-oldest/.ready
	$(VENV)-oldest/bin/pytest $(TESTS)

# The main job on the versions between the oldest and the newest.
test-between: $(VENV)-spark-4.0/.ready $(VENV)-spark-4.1/.ready
	$(VENV)-spark-4.0/bin/pytest tests/platform/test_main_job.py
	$(VENV)-spark-4.1/bin/pytest tests/platform/test_main_job.py

pex: $(VENV)/.ready
	PYTHON=$(BIN)/python deploy/pack.sh

# uv finds each Python or fetches it. A pyenv shim answers only if PYENV_VERSION names it.
# A cache would keep 1.4 GB for each build of pyspark.
$(VENV)-%/.ready: deploy/stacks/%.txt pyproject.toml $(VENV)/.ready
	PYENV_VERSION=$(PYTHON_$*) $(BIN)/uv venv --quiet --clear --python $(PYTHON_$*) $(@D)
	$(BIN)/uv pip install --quiet --no-cache --python $(@D) --requirements $< --group dev \
		--editable '.[spark]'
	@touch $@
