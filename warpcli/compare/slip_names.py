"""The slips that `--identify` looks for and `--slip` makes. `--help` imports them."""

SLIPS = {
    "swap-xy": "the field's x and y are swapped",
    "negate-flow": "the flow's sign is flipped",
    "plus-half-pixel": "every position is half a pixel further right and down",
    "minus-half-pixel": "every position is half a pixel further left and up",
    "mixed-corners": "positions are normalized by one align_corners and sampled by the other",
    "input-layout": "the input's memory is read with its channels on the other end",
    "reverse-channels": "the channels are in reverse order, as BGR is to RGB",
    "field-as-planar": "a field of x, y pairs is read as a plane of x and a plane of y",
    "field-as-pairs": "a field of two planes is read as x, y pairs",
}
