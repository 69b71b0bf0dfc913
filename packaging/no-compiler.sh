#!/bin/sh
# Stands in for another platform's C compiler and archiver in `cargo check`, which links nothing.
for argument; do
  case $argument in -out:*) : >"${argument#-out:}" ;; esac
done
