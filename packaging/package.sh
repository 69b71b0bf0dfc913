#!/usr/bin/env bash
# Packs target/release into an archive in FOLDER, and prints its path.
#   package.sh FOLDER [--with-cpu-plugin]
set -euo pipefail
shopt -s nullglob
umask 022

fail() {
  echo "error: $1" >&2
  exit 1
}

[[ $# == 1 || ($# == 2 && $2 == --with-cpu-plugin) ]] || fail "usage: $0 FOLDER [--with-cpu-plugin]"
command -v patchelf >/dev/null || fail "install patchelf, which gives the library its soname"
mkdir -p -- "$1"
output=$(realpath -- "$1")
cd "$(dirname "$0")/.."

version=$(target/release/reactant-extra --version)
version=${version##* }
major=${version%%.*}
name=reactant-extra-$version-linux-$(uname -m)${2:+-cpu}
work=$(mktemp -d "$output/.partial.XXXXXX")
trap 'rm -rf "$work"' EXIT
root=$work/$name
docs=$root/share/doc/reactant-extra
mkdir -p "$root"/{bin,lib/pkgconfig,lib/cmake/ReactantExtra} "$docs"

cp target/release/reactant-extra "$root/bin"
cp -R include "$root"
cp -R ./*.md docs examples julia "$docs"
# The other files that the pages link to.
cp --parents ffi-tests/abi/upstream_symbols.toml ffi-tests/sharding/steps.c "$docs"
ln -s ../../../include "$docs/include"

python3 packaging/notices.py >"$docs/NOTICES.txt"
cp "$(rustc --print sysroot)/share/doc/rust/COPYRIGHT-library.html" "$docs/NOTICES-rust-std.html" ||
  echo "warning: the archive lacks the notices of Rust's standard library" >&2

# The build has no soname, so that programs can link to target/release as it is.
library=libReactantExtra.so
cp "target/release/$library" "$root/lib/$library.$version"
patchelf --set-soname "$library.$major" "$root/lib/$library.$version"
ln -s "$library.$version" "$root/lib/$library.$major"
ln -s "$library.$major" "$root/lib/$library"

for file in pkgconfig/reactant-extra.pc cmake/ReactantExtra/ReactantExtraConfig{,Version}.cmake; do
  sed "s/@VERSION@/$version/; s/@MAJOR@/$major/" "packaging/${file##*/}" >"$root/lib/$file"
done

if (($# == 2)); then
  wheel=$(target/release/reactant-extra install cpu)
  wheel=${wheel#Installed in }
  cp "$wheel/jaxlib/libjax_common.so" "$root/lib/jaxlib_cpu.so"
  install -D --mode=644 --target-directory "$root/share/doc/jaxlib" "$wheel"/*.dist-info/licenses/*
  echo "lib/jaxlib_cpu.so is libjax_common.so of ${wheel##*/}, changed to load without Python:
its Python imports are weak, it has another soname, and an index follows it." >"$root/share/doc/jaxlib/CHANGES.txt"
fi

tar --create --gzip --sort=name --owner=0 --group=0 --file "$work/archive" --directory "$work" "$name"
mv "$work/archive" "$output/$name.tar.gz"
echo "$output/$name.tar.gz"
