PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo quick test lint lowest docs bench lock

demo: .venv/installed
	$(BIN)/rfsense demo --report out/demo.html

quick: .venv/installed
	$(BIN)/pytest -n auto -m "not slow"

test: lint
	$(BIN)/pytest -n auto

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The oldest release of each dependency that pyproject.toml allows, in an environment of its own.
lowest: .venv/installed
	$(BIN)/python -m pip install --quiet uv
	rm -rf out/lowest
	$(BIN)/uv venv --quiet --python $(BIN)/python out/lowest/venv
	$(BIN)/uv pip install --quiet --python out/lowest/venv --resolution lowest-direct -r pyproject.toml --extra pandas .
	cd out/lowest && PATH="$$PWD/venv/bin:$$PATH" PYTHONPATH= bash ../../.ci/demo-and-save

docs: .venv/installed
	$(BIN)/mkdocs build --strict

bench: .venv/installed
	$(BIN)/python -m pip install --quiet -r benchmarks/requirements.txt -c requirements-dev.lock
	$(BIN)/python -m benchmarks $(ONLY)

lock: .venv/installed
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet -o requirements-dev.lock

.venv/installed: pyproject.toml requirements-dev.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements-dev.lock -e .
	touch $@
