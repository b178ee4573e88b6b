#!/usr/bin/env bats
# Real photographs, as dtf and as Pillow read them.
# shellcheck disable=SC2154 # the helpers set top

load helpers

@test "every kind of image that Pillow writes is read and resized as Pillow does" {
    photographs=(/usr/share/backgrounds/mate/nature/*.jpg)
    [[ -f ${photographs[0]} ]] || skip "mate-backgrounds is not installed"
    python=${MODELS_PYTHON:-$("$top/test/slow/tools" path timm)/python} || skip "conda-forge's timm has not been fetched"
    "$python" "$top/test/slow/images_pillow.py" "${photographs[@]}"
}
