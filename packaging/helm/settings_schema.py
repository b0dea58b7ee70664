"""JSON schemas that take only those values of a setting that meshlet would.

tests/packages/test_values.py holds them to "meshlet check-config". The patterns are for Go's
regexp, which has no look-ahead.
"""

from decimal import Decimal

from lab import Json

UNITS = {"h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
FRACTION = r"(\.\d+)?"
# Each unit once, from the largest, and with so few digits that the sum cannot be too long.
DURATION = (rf"^(0|(1?\d{{1,6}}{FRACTION}h)?(\d{{1,6}}{FRACTION}m)?(\d{{1,9}}{FRACTION}s)?"
            rf"(\d{{1,9}}{FRACTION}ms)?)$")
VERSION = r"^(v?\d{1,6}\.\d{1,6}(\.\d{1,6})?([-+a-zA-Z].*)?)?$"

NAMESPACE = r"\*|[a-z0-9-]*"
NAME = r".*[^\s\xa0].*"
# What the checks in agent/settings/checks.c take of a string, or of each item of a list.
CHECKS = {
    "consul.destination_namespace": NAME,
    "sync.allow_namespaces": NAMESPACE,
    "sync.deny_namespaces": NAMESPACE,
    "sync.extra_tags": r"""([^\["',\s\xa0][^,]*)?""",
    "redis.prefix": NAME,
    "rollouts.identity_key": NAME,
    "rollouts.env_key": NAME,
}


def _at_least(least: Decimal) -> str:
    """A pattern for the decimal numbers from `least` up, which is rounded up to three places."""
    whole, _, places = f"{least.quantize(Decimal('0.001'), 'ROUND_UP'):f}".partition(".")
    places = places.rstrip("0")

    def exceeding(digits: str, fill: bool) -> list[str]:
        return [f"{digits[:at]}[{int(digit) + 1}-9]" + r"\d" * fill * (len(digits) - at - 1)
                for at, digit in enumerate(digits) if digit != "9"]

    larger = "|".join([rf"[1-9]\d{{{len(whole)},}}", *exceeding(whole, True)])
    equal = rf"\.({'|'.join([places, *exceeding(places, False)])})\d*" if places else FRACTION
    return f"0*(({larger}){FRACTION}|{whole}{equal})"


def _duration(least: int) -> Json:
    schema: Json = {"type": "string", "minLength": 1, "pattern": DURATION}
    if least:
        terms = (_at_least(Decimal(least) / size) + unit + (r"(\d|$)" if unit == "m" else "")
                 for unit, size in UNITS.items())
        schema["allOf"] = [{"description": f"At least {least}ms.",
                            "pattern": f"(^|[a-z])({'|'.join(terms)})"}]
    return schema


def _line(pattern: str) -> Json:
    return {"allOf": [{"$ref": "#/definitions/line"}, {"pattern": pattern}]}


def of_key(key: Json) -> Json:
    """`key` is an item of "meshlet settings -o json"."""
    check = CHECKS.get(key["key"])
    match key["type"]:
        case "choice":
            # YAML reads these words as booleans unless they are quoted.
            bare = {"true": True, "false": False, "off": False}
            choices = key["choices"]
            return {"enum": choices + [bare[each] for each in choices if each in bare]}
        case "bool":
            return {"type": "boolean"}
        case "int":
            return {"type": "integer", "minimum": key["min"], "maximum": key["max"]}
        case "duration":
            return _duration(key["min"])
        case "version":
            return _line(VERSION)
        case "list" if check:
            items = _line(f"^ *({check}) *(, *({check}) *)*$")
            return {"anyOf": [items, {"type": "array", "items": items}]}
    return _line(f"^({check})$") if check else {"$ref": "#/definitions/text"}
