"""Units of length, as headers and column names spell them."""

_SPELLINGS = {
    1e-9: "pm picometer picometre",
    1e-7: "å angstrom ångström",
    1e-6: "nm nanometer nanometre",
    1e-3: "um \N{GREEK SMALL LETTER MU}m micron micrometer micrometre",
    1.0: "mm millimeter millimetre",
    10.0: "cm centimeter centimetre",
    100.0: "dm decimeter decimetre",
    1000.0: "m meter metre",
    1e6: "km kilometer kilometre",
    25.4: "in inch inches",
    304.8: "ft foot feet",
}

# By case-folded name, which makes one letter of the micro sign and the Greek mu.
MILLIMETRES_PER_UNIT = {
    name + plural: length
    for length, names in _SPELLINGS.items()
    for name in names.split()
    for plural in (("", "s") if len(name) > 4 else ("",))
}


def millimetres(unit: str) -> float | None:
    """The length of `unit`; `None` if it is no known length, as "pixel" is not."""
    return MILLIMETRES_PER_UNIT.get(unit.strip().casefold())
