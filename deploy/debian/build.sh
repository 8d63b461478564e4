#!/bin/bash
# Builds OUT/reberth_VERSION_ARCH.deb, for the Debian release and the processor that it runs on.
# The Python libraries go inside, at the versions of constraints.txt, since Debian's are too old.
set -euo pipefail
umask 022
here=$(realpath "$(dirname "$0")")
project=$(realpath "$here/../..")
out=$(realpath -m "${1:-$project/dist}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
home=/usr/lib/reberth
python=$root$home/bin/python
unset PYTHONPATH
export PYTHONDONTWRITEBYTECODE=1

put() { # MODE PATH, from standard input.
  install -D -m "$1" /dev/stdin "$root$2"
}

# From a copy, because setuptools leaves its workings beside the source.
mkdir "$work/source"
cp -r "$project"/{pyproject.toml,README.md,events,services,workers} "$work/source"
interpreter=$(realpath /usr/bin/python3)
"$interpreter" -m venv "$root$home"
"$python" -m pip install -q --no-compile -c "$project/constraints.txt" "$work/source"
"$python" -m pip uninstall -q -y setuptools pip
find "$root$home/bin" ! -type d ! -name 'python*' -delete
find "$root$home/lib" -type d \( -name tests -o -name __pycache__ \) -prune -exec rm -r {} +
find "$root$home/lib" -name direct_url.json -delete
sed -i '/^command/d' "$root$home/pyvenv.cfg"
"$python" -m compileall -q -s "$root" -p / "$root$home/lib"

put 755 /usr/bin/reberth <<SCRIPT
#!$home/bin/python -P
from reberth.services.cli.main import main

main()
SCRIPT
for unit in "$project"/deploy/systemd/*.service; do
  sed 's|^ExecStart=|&/usr/bin/|' "$unit" | put 644 "/lib/systemd/system/${unit##*/}"
done
put 644 /usr/lib/sysusers.d/reberth.conf <"$project/deploy/systemd/reberth.sysusers"
"$python" -P "$here/generate.py" hook | sed "s|$root||" | put 755 /etc/libvirt/hooks/qemu.d/reberth
"$python" -P "$here/generate.py" manual | gzip -9n | put 644 /usr/share/man/man1/reberth.1.gz
"$python" -P "$here/generate.py" bash | put 644 /usr/share/bash-completion/completions/reberth
"$python" -P "$here/generate.py" zsh | put 644 /usr/share/zsh/vendor-completions/_reberth
"$python" -P "$here/generate.py" fish | put 644 /usr/share/fish/vendor_completions.d/reberth.fish
mkdir -p "$root/usr/share/doc/reberth"
cp -r "$project"/{README.md,CHANGELOG.md,docs,examples} "$root/usr/share/doc/reberth"
put 644 /usr/share/doc/reberth/deploy/reberth.toml <"$project/deploy/reberth.toml"
chmod -R u+w,go=rX "$root"

version=$("$python" -P "$root/usr/bin/reberth" --version | cut -d' ' -f2)
architecture=$(dpkg --print-architecture)
sed -e "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/; s/@PYTHON@/${interpreter##*/}/" \
  -e "s/@SIZE@/$(du -sk "$root" | cut -f1)/" "$here/control" | put 644 /DEBIAN/control
for script in postinst prerm postrm; do put 755 /DEBIAN/$script <"$here/$script"; done
(cd "$root" && find etc lib usr -type f -exec md5sum {} +) | put 644 /DEBIAN/md5sums

mkdir -p "$out"
package=$out/reberth_${version}_$architecture.deb
dpkg-deb --root-owner-group -Zzstd -z6 --build "$root" "$package" >&2
echo "$package"
