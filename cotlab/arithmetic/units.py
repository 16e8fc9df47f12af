"""Units with exact sizes, shared by the perturbation that converts them and the judge that recognises them."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from cotlab.arithmetic.numerals import mentions


@dataclass(frozen=True)
class Unit:
    family: str
    singular: str
    plural: str
    size: Fraction
    """In the family's base unit."""
    aliases: tuple[str, ...]
    targets: tuple[str, ...]
    """The units that UnitConversion may restate it in: neighbours with a whole factor."""


def _family(name: str, *rows: tuple[str, int | str, str]) -> list[Unit]:
    units = []
    for spellings, size, targets in rows:
        singular, plural, *aliases = spellings.split("|")
        units.append(Unit(name, singular, plural, Fraction(size), tuple(aliases), tuple(targets.split())))
    return units


# Months and years have no fixed length in days, so they are a family of their own.
UNITS = (
    *_family("money", ("cent|cents|¢", 1, "dollar"), ("dollar|dollars|$|usd", 100, "cent")),
    *_family(
        "time",
        ("second|seconds|sec|secs", 1, "minute"),
        ("minute|minutes|min|mins", 60, "second hour"),
        ("hour|hours|hr|hrs", 3_600, "minute"),
        ("day|days", 86_400, "hour week"),
        ("week|weeks", 604_800, "day"),
    ),
    *_family("calendar", ("month|months", 1, "year"), ("year|years|yr|yrs", 12, "month")),
    *_family(
        "length",
        ("millimeter|millimeters|millimetre|millimetres|mm", "0.001", "centimeter"),
        ("centimeter|centimeters|centimetre|centimetres|cm", "0.01", "millimeter meter"),
        ("meter|meters|metre|metres|m", 1, "centimeter"),
        ("kilometer|kilometers|kilometre|kilometres|km|kms", 1_000, "meter"),
        ("inch|inches", "0.0254", "foot"),
        ("foot|feet|ft", "0.3048", "inch yard"),
        ("yard|yards|yd|yds", "0.9144", "foot"),
        ("mile|miles|mi", "1609.344", "yard foot"),
    ),
    *_family(
        "mass",
        ("milligram|milligrams|mg", "0.001", "gram"),
        ("gram|grams|g", 1, "milligram kilogram"),
        ("kilogram|kilograms|kg|kgs|kilo|kilos", 1_000, "gram"),
        ("ounce|ounces|oz", "28.349523125", ""),  # it may also be a volume
        ("pound|pounds|lb|lbs", "453.59237", "ounce"),
    ),
    *_family(
        "volume",
        ("milliliter|milliliters|millilitre|millilitres|ml", 1, "liter"),
        ("liter|liters|litre|litres|l", 1_000, "milliliter"),
        ("cup|cups", "236.5882365", "pint"),
        ("pint|pints", "473.176473", "cup"),
        ("quart|quarts", "946.352946", "pint"),
        ("gallon|gallons|gal", "3785.411784", "quart"),
    ),
    *_family(
        "speed",
        ("kilometer per hour|kilometers per hour|kilometres per hour|km/h|km/hr|kph|kmph", 1, ""),
        ("mile per hour|miles per hour|miles/hour|mph", "1.609344", ""),
    ),
)

BY_SPELLING = {spelling: unit for unit in UNITS for spelling in (unit.singular, unit.plural, *unit.aliases)}
"""Every unit under each of its spellings, in lower case."""


def convert(value: Fraction, source: Unit, target: Unit) -> Fraction:
    if source.family != target.family:
        raise ValueError(f"{source.plural} cannot be converted to {target.plural}")
    return value * source.size / target.size


SPELLINGS = "|".join(re.escape(spelling) for spelling in sorted(BY_SPELLING, key=len, reverse=True))
UNIT_AFTER = re.compile(
    rf" ?(?:(?:more|fewer|less|total|extra|additional) )?(?P<unit>{SPELLINGS})(?![a-z\d'’])", re.IGNORECASE | re.ASCII
)
"""Matches at the end of a number that is followed by its unit."""


class Quantity(NamedTuple):
    value: Fraction
    unit: Unit
    end: int


def quantities(text: str) -> list[Quantity]:
    """Every number of a text that has a known unit."""
    found = []
    for start, end, value in mentions(text):
        if text[max(0, start - 2) : start].rstrip().endswith("$"):
            found.append(Quantity(value, BY_SPELLING["$"], end))
        elif match := UNIT_AFTER.match(text, end):
            found.append(Quantity(value, BY_SPELLING[match["unit"].lower()], match.end()))
    return found
