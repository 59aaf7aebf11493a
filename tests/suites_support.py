"""A small suite file, and scores that are eligible on it."""

import json


def suite(**protocol):
    return {
        "slug": "road",
        "version": 1,
        "name": "Road",
        "protocol": {
            "task": "detection",
            "split": "test",
            "data": {"kind": "external", "label": "Road", "manifestSha256": "a" * 64},
            "conditions": [
                {"name": "day", "sampleCount": 30},
                {"name": "night", "sampleCount": 10},
            ],
            "metrics": [
                {"key": "ap", "direction": "max", "range": {"min": 0, "max": 1}, "headline": True},
                {"key": "err", "direction": "min"},
            ],
            "aggregation": "equal-mean-of-conditions",
            "evaluator": {"package": "road-eval", "minVersion": "1.2"},
        }
        | protocol,
    }


def body(day=0.5, night=0.25, **more):
    results = {
        "day": {"overall": {"ap": day, "err": 1}},
        "night": {"overall": {"ap": night, "err": 3}},
    }
    return {"results": results, "sampleCounts": {"day": 30, "night": 10}} | more


def save(path, value):
    path.write_text(json.dumps(value))
    return path
