import math

import numpy as np
import pytest

from adgtk_nb import AdgtkError, MetricTracker, ObservationWriter, current_run


def test_the_five_kinds_of_observation_keep_adgtks_fields_and_tags(inside):
    kinds = {
        "note": {"message": "a"},
        "warn": {"message": "b"},
        "agent_turn": {
            "prompt": "q",
            "response": "r",
            "model": "m",
            "tokens_in": 1,
            "tokens_out": 2,
            "latency_ms": 3,
        },
        "config_note": {"parameter": "p", "value": [1], "rationale": "why"},
        "metric_event": {"metric": "m", "value": 0.5, "step": 1, "note": "n"},
    }
    writer = ObservationWriter(component="mine", tags=["always"])
    for kind, fields in kinds.items():
        getattr(writer, kind)(*fields.values(), tags=["once"])
        (seen,) = inside.observations(kind)
        tags = ["component:mine", "always", "once"]
        assert seen == {"kind": kind, "tags": tags, "timestamp": seen["timestamp"], **fields}


def test_an_observation_of_any_value_costs_no_run(inside):
    ObservationWriter("mine").config_note("sizes", {1})
    ObservationWriter("mine").metric_event("loss", np.float64("inf"))
    assert [seen["value"] for seen in inside.record.observation] == ["{1}", None]


def test_a_tracker_has_adgtks_members(inside):
    tracker = MetricTracker(name="eval", purpose="measurement")
    tracker.register_metric(label="empty")
    tracker.add_data(label="a/b", value=1)
    tracker.add_raw_data(label="a/b", values=np.array([2.5, 4]))
    tracker.register_metric("a/b")
    members = ("get_average", "get_sum", "get_latest_value", "get_all_data", "measurement_count")
    assert [getattr(tracker, name)(label="a/b") for name in members] == [2.5, 7.5, 4, [1, 2.5, 4], 3]
    assert tracker.metric_labels() == ["empty", "a/b"]
    assert math.isnan(tracker.get_average("empty"))
    tracker.save_data(result_folders=current_run().folders)
    assert (inside.folder / "metrics/eval.a%2Fb.csv").read_text() == "1,2.5,4.0\n"
    assert (MetricTracker().name, MetricTracker().purpose) == ("experiment", "other")


def test_a_tracker_names_the_label_at_fault(inside):
    tracker = MetricTracker()
    tracker.add_data("accuracy", 1)
    with pytest.raises(AdgtkError, match="'accuracy' takes numbers"):
        tracker.add_data("accuracy", "high")
    with pytest.raises(KeyError, match="did you mean 'accuracy'"):
        tracker.get_sum("acuracy")
