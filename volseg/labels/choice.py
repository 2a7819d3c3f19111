"""Labels as people name them: by name in any letter case, or else by value."""

from collections.abc import Iterable, Mapping

from volseg.errors import InputError


def chosen_values(names: Mapping[int, str], wanted: Iterable[str | int], source: object = None) -> list[int]:
    """The values of the labels in `names` that are `wanted`, in that order. Errors name the file `source`."""
    values = []
    for each in [wanted] if isinstance(wanted, str) else wanted:
        key = str(each).strip().casefold()
        named = [
            value for value, name in names.items() if isinstance(each, str) and name.strip().casefold() == key
        ]
        if not (found := named or [value for value in names if str(value) == key]):
            listed = ", ".join(f"{value} ({name})" for value, name in sorted(names.items()))
            place = f" in {source}" if source else ""
            raise InputError(f"There is no label {each}{place}. Choose from: {listed or 'none'}.")
        values += found
    return list(dict.fromkeys(values))
