# Shared by the scripts: goes to the repository's root, and makes virtual environments.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

make_venv() {
  local python="${PYTHON:-python3}"
  if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "Astral Farm needs Python 3.11 or newer. Set PYTHON to one." >&2
    exit 2
  fi
  [ -x "$1/bin/python" ] || "$python" -m venv "$1"
}

# install VENV SPEC [PIP OPTION]...: installs the checkout, unless that was done for this pyproject.toml already.
install() {
  local stamp="$1/.installed" wanted
  wanted="$PWD $2 $(cksum < pyproject.toml)"
  if ! grep -qxF "$wanted" "$stamp" 2>/dev/null; then
    echo "Installing into $1" >&2
    "$1/bin/python" -m pip install --quiet --editable "${@:2}"
    echo "$wanted" >> "$stamp"
  fi
}
