# Shared by scripts/run and scripts/test: the environment in .venv, and the MPI launcher.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

fail() {
    echo "pyxphi: error: $*" >&2
    exit 2
}

make_venv() {
    local python=${PYTHON:-python3}
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "$python is not Python 3.11 or later; set PYTHON to one that is"
    "$python" -m venv "$venv" || {
        rm -rf "$venv"
        fail "$python cannot make a virtual environment; set PYTHON to one that has ensurepip"
    }
}

pip_install() {
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2
}

# Compiles only when the native sources, the dependencies or the checkout's place have changed.
build_project() {
    local sources
    sources=$(cd "$root" && pwd && find pyproject.toml setup.py cython pyxphi/log/tables/*.py -type f -exec cksum {} + | sort)
    sources=$(cksum <<<"$sources")
    if grep -qsxF "$sources" "$venv/installed" && compgen -G "$root/pyxphi/lib/libxphi.so" >/dev/null; then
        return
    fi
    echo "pyxphi: compiling and installing into $venv, which takes a minute or two" >&2
    pip_install --editable "$root" ||
        fail "the install failed; it needs a C compiler, Python's headers and a package index"
    echo "$sources" >"$venv/installed"
}

# install_project EXTRA...: does nothing, and needs no network, once all is in place.
install_project() {
    [[ -n ${PYXPHI_MPIRUN:-} ]] || set -- mpich "$@"
    [[ -x $venv/bin/python ]] || make_venv
    build_project
    local extra
    for extra in "$@"; do
        grep -qxF "$extra" "$venv/installed" && continue
        echo "pyxphi: installing the '$extra' extra" >&2
        # By name, pip keeps the installed project; by path, it would compile it again.
        pip_install "pyxphi[$extra]" || fail "the '$extra' extra could not be installed"
        echo "$extra" >>"$venv/installed"
    done
}

# mpi4py prefers a wheel's MPI to the site's, so it is told which library goes with the launcher.
use_library_of_launcher() {
    [[ -z ${MPI4PY_LIBMPI:-} ]] || return 0
    local prefix folder name library_path
    prefix=$(dirname "$(readlink -f "$(command -v "$launcher")")")/..
    IFS=: read -ra library_path <<<"${LD_LIBRARY_PATH:-}"
    for folder in "$prefix"/lib{,64,/release,/*-linux-gnu} "${library_path[@]}"; do
        for name in "$@"; do
            if [[ -e $folder/$name ]]; then
                export MPI4PY_LIBMPI=$folder/$name
                return
            fi
        done
    done
}

# Sets `launcher`, `launcher_flags` (rank labels) and `test_flags`.
# A site's MPI is used only if PYXPHI_MPIRUN names it.
choose_launcher() {
    launcher=${PYXPHI_MPIRUN:-$venv/bin/mpirun}
    command -v "$launcher" >/dev/null || fail "PYXPHI_MPIRUN=$launcher is not a command"
    launcher_flags=(-l)
    test_flags=()
    [[ -n ${PYXPHI_MPIRUN:-} ]] || return 0
    case $("$launcher" --version 2>&1) in
    *"Open MPI"* | *OpenRTE*)
        launcher_flags=(--tag-output)
        [[ $EUID != 0 ]] || launcher_flags+=(--allow-run-as-root)
        test_flags=(--oversubscribe --bind-to none)
        use_library_of_launcher libmpi.so.40
        ;;
    *HYDRA* | *Intel*) use_library_of_launcher libmpi.so.12 libmpich.so.12 ;;
    slurm*) ;;
    *) launcher_flags=() ;;
    esac
}
