BIN := .venv/bin
export PYTHONDONTWRITEBYTECODE :=

.PHONY: deb demo test check bench machines slow redis

demo: .venv/ready redis
	$(BIN)/reberth demo

# Tests of real daemons and guests get the machine to themselves.
test: .venv/ready redis
	$(BIN)/pytest -q -rs -n auto -m "not lab and not live and not machines"
	$(BIN)/pytest -q -rs -n 2 -m "live and not lab"
	$(BIN)/pytest -q -rs -m "lab and not slow"

check: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/ready redis
	$(BIN)/python -m benchmarks

# Needs root, mmdebstrap, faketime and QEMU. The first run builds an image, which takes minutes.
machines: .venv/ready redis
	$(BIN)/pytest -q -rs -m machines

slow: .venv/ready redis
	$(BIN)/pytest -q -rs -m slow

# On the Debian release that it is for, with python3-venv.
deb:
	deploy/debian/build.sh dist

.venv/ready: pyproject.toml constraints.txt
	test -x $(BIN)/pip || python3 -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

redis:
	@command -v redis-server >/dev/null || command -v valkey-server >/dev/null || { \
	  sudo=; [ "$$(id -u)" = 0 ] || sudo="sudo -n"; \
	  $$sudo apt-get update -qq && $$sudo apt-get install -y -qq redis-server; \
	} || echo "redis-server could not be installed; whatever needs it will say so" >&2
