# Each target makes the environment that it needs.
PYTHON ?= python3

# Tests start many processes, which would each compile the package again if no bytecode were kept.
# Many tests wait for a server or a browser, so three at once keep two cores busy.
PYTEST = OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= .venv/bin/python -m pytest --numprocesses 3 --dist worksteal
# About a minute's worth, from every part: no browser, no real backbone, and few processes.
QUICK = answers asking backends backup bit_depths box_files class_lists confidence decisions eval experts formats \
	graph install labelling_tools merging messy_folders object_scores regions settings_file signing smoothing \
	teaching_routes tracking training

.PHONY: demo demo-train test test-quick lint test-gpu bench

demo: .venv/.cpu
	.venv/bin/mote-edge demo --teach $(if $(DATA),--data "$(DATA)")

demo-train: .venv/.all
	.venv/bin/mote-edge demo $(if $(DATA),--data "$(DATA)")

test: .venv/.test
	$(PYTEST)

test-quick: .venv/.test
	$(PYTEST) $(wildcard $(QUICK:%=tests/test_%.py))

lint: .venv/.test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

test-gpu: .venv-gpu/.test
	.venv-gpu/bin/python -m pytest -m gpu

bench: .venv/.openvino
	.venv/bin/python -m benchmarks.race$(if $(DATA),.photos "$(DATA)" $(BUNDLES))

.venv/bin/python .venv-gpu/bin/python:
	$(PYTHON) -m venv $(@:/bin/python=)

.venv/.cpu: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --editable ".[cpu]"
	touch $@

.venv/.all: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --editable ".[all]"
	touch $@

.venv/.openvino: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --editable ".[all,openvino]"
	touch $@ .venv/.all

.venv/.test: pyproject.toml | .venv/bin/python
	.venv/bin/python -m pip install --editable ".[all,test]"
	touch $@ .venv/.all

.venv-gpu/.test: pyproject.toml | .venv-gpu/bin/python
	.venv-gpu/bin/python -m pip install --editable ".[gpu,experiment,sign,mqtt,http,test]"
	touch $@
