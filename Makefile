PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark

demo: .venv/with-all
	$(BIN)/volseg demo

test: .venv/with-test
	$(BIN)/pytest -n 2 --dist loadfile

# mypy and import-linter cannot follow the mapping of viewer/ to volseg.viewer, so they check a copy.
lint: .venv/with-test .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typing && mkdir -p build/typing
	cp -R volseg build/typing/ && cp -R viewer build/typing/volseg/
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache volseg
	cd build/typing && ../../$(BIN)/lint-imports --config ../../pyproject.toml --no-cache

benchmark: .venv/with-benchmark
	$(BIN)/python -m benchmarks

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/with-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[$*]"
	$(BIN)/python -m compileall -q volseg viewer
	touch $@
