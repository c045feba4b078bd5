"""Small cases for the tests of the command. Recorded values give failures with no faulty device."""


def tanh(name="tanh", **keys):
    return {"name": name, "op": "tanh", "inputs": {"x": {"shape": [3, 4]}}, **keys}


def recorded(name="recorded", y=(3, 2, 1), **keys):
    """A reversal of [1, 2, 3] in fp32, with `y` recorded for it."""
    return {
        "name": name,
        "op": "reverse",
        "attrs": {"axis": [0]},
        "dtypes": ["fp32"],
        "inputs": {"x": {"values": [1, 2, 3]}},
        "recorded": {"y": {"values": y}},
        **keys,
    }


def wrong(name="wrong", **keys):
    return recorded(name, y=(3, 2, 1.5), **keys)


def refused(name="refused"):
    return tanh(name, op="reverse", attrs={"axis": [5]}, expect_error="shape")


def keys_of(report):
    return [(result["case"], result["device"], result["dtype"]) for result in report["results"]]


def without_timings(value):
    if isinstance(value, dict):
        return {key: without_timings(item) for key, item in value.items() if key != "seconds"}
    return [without_timings(item) for item in value] if isinstance(value, list) else value


HOSTILE = "</script><img src=x onerror=alert(1)> & ]]> `a` | $(touch pwned) 'q' \"d\" {{data}}"
